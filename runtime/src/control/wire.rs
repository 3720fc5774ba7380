//! Control connections over TCP: a JSON greeting that every version can read, then frames of postcard.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use riffle_protocol::config::Secret;
use riffle_protocol::port::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::{Command, Link, Report};

/// Rises with every change to the messages, or to the frames between TaskManagers.
pub(crate) const PROTOCOL_VERSION: u32 = 5;
/// All that a stranger can make this process buffer.
const MAX_GREETING_BYTES: usize = 8 << 10;
/// A deployment carries the inline state of all its tasks.
const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// How long what is still queued may take to leave a connection that is being closed.
const LINGER: Duration = Duration::from_secs(5);

type Frames = Framed<Stream, LengthDelimitedCodec>;

#[derive(Serialize, Deserialize)]
struct Greeting {
    protocol: u32,
    token: Option<String>,
    /// Asks only what the job's state requires of a successor, which may speak any protocol.
    #[serde(default)]
    inquiry: bool,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    refusal: Option<String>,
    /// The answer to an inquiry.
    #[serde(default)]
    #[serde(rename = "demands")]
    requirements: serde_json::Value,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HandshakeError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Whether `offered` opens what `token` guards. With no token, anything does.
pub(crate) fn is_authorized(token: Option<&Secret>, offered: Option<&str>) -> bool {
    token.is_none_or(|token| token.expose().as_bytes().ct_eq(offered.unwrap_or_default().as_bytes()).into())
}

/// The TaskManager's side of the handshake.
pub(crate) async fn greet(
    stream: Stream,
    token: Option<&Secret>,
) -> Result<Link<Report, Command>, HandshakeError> {
    Ok(into_link(introduce(stream, token, false).await?.0))
}

/// Asks a JobManager what its job's state requires of a successor.
pub(crate) async fn inquire<T: DeserializeOwned>(
    stream: Stream,
    token: Option<&Secret>,
) -> Result<T, HandshakeError> {
    Ok(serde_json::from_value(introduce(stream, token, true).await?.1).map_err(io::Error::from)?)
}

async fn introduce(
    stream: Stream,
    token: Option<&Secret>,
    inquiry: bool,
) -> Result<(Frames, serde_json::Value), HandshakeError> {
    let mut frames = framed(stream);
    let token = token.map(|token| token.expose().to_owned());
    send_json(&mut frames, &Greeting { protocol: PROTOCOL_VERSION, token, inquiry }).await?;
    if inquiry {
        frames.codec_mut().set_max_frame_length(MAX_MESSAGE_BYTES);
    }
    let explained = |error: io::Error| match error.kind() {
        io::ErrorKind::InvalidData => io::Error::other(format!(
            "{error}; is this its `jobmanager.rpc.port`, and do both sides have the same `riffle.tls` settings?"
        )),
        _ => error,
    };
    let Answer { refusal, requirements } = receive_json(&mut frames).await.map_err(explained)?;
    refusal.map_or(Ok((frames, requirements)), |reason| Err(HandshakeError::Refused(reason)))
}

/// The JobManager's side of the handshake. An inquiry is answered with `requirements`, and makes no link.
pub(crate) async fn admit(
    stream: Stream,
    token: Option<&Secret>,
    requirements: impl Future<Output: Serialize>,
) -> Result<Option<Link<Command, Report>>, HandshakeError> {
    let mut frames = framed(stream);
    let Greeting { protocol, token: offered, inquiry } = receive_json(&mut frames).await?;
    let refusal = if !is_authorized(token, offered.as_deref()) {
        Some("the TaskManager's token is not this job's: give every process the same RIFFLE_TOKEN".to_owned())
    } else if protocol != PROTOCOL_VERSION && !inquiry {
        Some(format!(
            "the TaskManager speaks protocol {protocol}, the JobManager {PROTOCOL_VERSION}: run the same binary in both"
        ))
    } else {
        None
    };
    let requirements = if inquiry && refusal.is_none() { Some(requirements.await) } else { None };
    let requirements = serde_json::to_value(requirements).map_err(io::Error::from)?;
    frames.codec_mut().set_max_frame_length(MAX_MESSAGE_BYTES);
    send_json(&mut frames, &Answer { refusal: refusal.clone(), requirements }).await?;
    refusal.map_or_else(
        || Ok((!inquiry).then(|| into_link(frames))),
        |reason| Err(HandshakeError::Refused(reason)),
    )
}

fn framed(stream: Stream) -> Frames {
    LengthDelimitedCodec::builder().max_frame_length(MAX_GREETING_BYTES).new_framed(stream)
}

async fn send_json(frames: &mut Frames, value: &impl Serialize) -> io::Result<()> {
    frames.send(Bytes::from(serde_json::to_vec(value)?)).await
}

async fn receive_json<T: DeserializeOwned>(frames: &mut Frames) -> io::Result<T> {
    let frame = frames.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
    // The parser's own message could quote a token.
    serde_json::from_slice(&frame).map_err(|_| io::Error::other("the peer is not a Riffle process"))
}

/// Moves messages between the socket and the link until either ends.
fn into_link<Out, In>(mut frames: Frames) -> Link<Out, In>
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    frames.codec_mut().set_max_frame_length(MAX_MESSAGE_BYTES);
    let (link, Link { sender, mut receiver }) = Link::<Out, In>::pair();
    let (mut sink, mut stream) = frames.split();
    tokio::spawn(async move {
        let write = async {
            while let Some(message) = receiver.recv().await {
                sink.feed(Bytes::from(postcard::to_stdvec(&message).map_err(io::Error::other)?)).await?;
                if receiver.is_empty() {
                    sink.flush().await?;
                }
            }
            io::Result::Ok(())
        };
        let read = async {
            while let Some(frame) = stream.next().await {
                let message = postcard::from_bytes(&frame?).map_err(io::Error::other)?;
                // If the owner is gone, its last words are still being written.
                _ = sender.send(message).await;
            }
            io::Result::Ok(())
        };
        let abandoned = async {
            sender.closed().await;
            tokio::time::sleep(LINGER).await;
            Ok(())
        };
        let ended =
            tokio::select! { ended = write => ended, ended = read => ended, ended = abandoned => ended };
        if let Err(error) = ended {
            tracing::debug!("A control connection broke: {error}");
        }
    });
    link
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn sockets() -> (Stream, Stream) {
        let (client, server) = tokio::io::duplex(1 << 10);
        (Box::new(client), Box::new(server))
    }

    #[tokio::test]
    async fn a_wrong_or_missing_token_is_refused_without_being_shown() {
        for offered in [Some(Secret::new("guess")), None] {
            let (client, server) = sockets();
            let token = Secret::new("right");
            let (greeted, admitted) =
                tokio::join!(greet(client, offered.as_ref()), admit(server, Some(&token), async {}));
            assert!(admitted.is_err());
            let reason = greeted.err().unwrap().to_string();
            assert!(reason.contains("RIFFLE_TOKEN") && !reason.contains("right"), "{reason}");
        }
    }

    #[tokio::test]
    async fn another_protocol_is_refused_with_both_versions() {
        let (client, server) = sockets();
        let mut frames = framed(client);
        send_json(&mut frames, &Greeting { protocol: 99, token: None, inquiry: false }).await.unwrap();
        let reason = admit(server, None, async {}).await.err().unwrap().to_string();
        assert!(reason.contains(&format!("protocol 99, the JobManager {PROTOCOL_VERSION}")), "{reason}");
    }

    #[tokio::test]
    async fn garbage_is_an_error() {
        let (mut client, server) = sockets();
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        assert!(matches!(admit(server, None, async {}).await, Err(HandshakeError::Io(_))));
    }
}
