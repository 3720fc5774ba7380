//! What travels on a data connection: frames of a length, a postcard header and, for data, the batch.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::StreamExt;
use riffle_protocol::ids::{CheckpointId, TaskManagerId};
use riffle_protocol::port::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, BufWriter, ReadHalf, WriteHalf};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::peer_lists::ListId;
use super::{ChannelId, Credit};

/// The largest encoded batch.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 64 << 20;
/// The largest header, and so the largest frame that a producer's process reads.
pub(super) const MAX_HEADER_BYTES: usize = 16 << 10;

/// An idle connection sends an empty frame this often, so that TCP finds out about a peer that is gone.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// The consumer's first frame.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub protocol: u32,
    pub token: String,
    pub from: TaskManagerId,
    pub to: TaskManagerId,
}

/// Stands for a channel on one connection.
pub(super) type Route = u32;

/// From the consumer's process.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Open(Route, ChannelId),
    /// One more batch is processed.
    Release(Route, Credit),
    /// The consumer has ended. Without this, the end of the connection fails the producer.
    Close(Route),
    /// Where an attempt's tasks run. It has a connection to itself.
    Peers(ListId),
}

/// From the producer's process.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Welcome,
    Refused(String),
    Data(Route),
    Barrier(Route, CheckpointId),
    EndOfData(Route),
    Peers,
}

pub(super) fn split(stream: Stream, max_frame_bytes: usize) -> (FrameReader, FrameWriter) {
    let (read, write) = tokio::io::split(stream);
    let reader = LengthDelimitedCodec::builder().max_frame_length(max_frame_bytes).new_read(read);
    (FrameReader(reader), FrameWriter(BufWriter::new(write)))
}

pub(super) struct FrameReader(FramedRead<ReadHalf<Stream>, LengthDelimitedCodec>);

impl FrameReader {
    /// The next header and what follows it. The end of the connection is an error.
    pub async fn read<H: DeserializeOwned>(&mut self) -> io::Result<(H, Bytes)> {
        loop {
            let mut frame = match self.0.next().await {
                Some(Ok(frame)) => frame,
                Some(Err(error)) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                _ => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
            };
            if !frame.is_empty() {
                let (header, rest) = postcard::take_from_bytes(&frame).map_err(io::Error::other)?;
                frame.advance(frame.len() - rest.len());
                return Ok((header, frame.freeze()));
            }
        }
    }
}

pub(super) struct FrameWriter(BufWriter<WriteHalf<Stream>>);

impl FrameWriter {
    pub async fn write_now(&mut self, header: &impl Serialize) -> io::Result<()> {
        self.write(header, &[]).await?;
        self.0.flush().await
    }

    /// Writes frames until no more can come, then closes this direction.
    pub async fn write_all<H: Serialize>(
        mut self,
        mut frames: UnboundedReceiver<(H, Bytes)>,
    ) -> io::Result<()> {
        loop {
            match tokio::time::timeout(PING_INTERVAL, frames.recv()).await {
                Ok(Some((header, payload))) => self.write(&header, &payload).await?,
                Ok(None) => return self.0.shutdown().await,
                Err(_) => self.0.write_u32(0).await?,
            }
            if frames.is_empty() {
                self.0.flush().await?;
            }
        }
    }

    async fn write(&mut self, header: &impl Serialize, payload: &[u8]) -> io::Result<()> {
        let header = postcard::to_stdvec(header).map_err(io::Error::other)?;
        self.0.write_u32(u32::try_from(header.len() + payload.len()).map_err(io::Error::other)?).await?;
        self.0.write_all(&header).await?;
        self.0.write_all(payload).await
    }
}
