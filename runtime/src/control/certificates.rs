//! The files of `riffle.tls.dir`. They are read for each connection, so a renewal needs no restart.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use riffle_protocol::port::Stream;
use riffle_protocol::tls::{FILES, Pem, Tls};
use tokio::net::TcpStream;

use crate::Result;

pub(super) struct Certificates {
    folder: PathBuf,
    name: String,
    /// The files as they were last read, and the latest that could be used.
    known: Mutex<(Pem, Tls)>,
}

impl Certificates {
    pub async fn load(folder: &str, name: &str) -> Result<Self> {
        let unfit = |why| format!("cannot use the certificate in {folder}: {why}");
        let pem = read(folder.as_ref()).await.map_err(unfit)?;
        let tls = Tls::new(&pem, name).map_err(unfit)?;
        Ok(Self { folder: folder.into(), name: name.to_owned(), known: Mutex::new((pem, tls)) })
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<Stream> {
        self.latest().await.accept(stream).await
    }

    pub async fn connect(&self, stream: TcpStream) -> io::Result<Stream> {
        let connected = self.latest().await.connect(stream).await;
        connected.map_err(|error| io::Error::new(error.kind(), format!("TLS failed: {error}")))
    }

    /// Files that are half replaced, or broken, leave the last good ones in use.
    async fn latest(&self) -> Tls {
        let pem = read(&self.folder).await;
        let (seen, tls) = &mut *self.known.lock();
        if let Some(pem) = pem.ok().filter(|pem| pem != seen) {
            let folder = self.folder.display();
            match Tls::new(&pem, &self.name) {
                Ok(renewed) => {
                    tracing::info!("Using the new certificate in {folder}.");
                    *tls = renewed;
                }
                Err(why) => tracing::warn!("Keeping the earlier certificate, since in {folder} {why}"),
            }
            *seen = pem;
        }
        tls.clone()
    }
}

async fn read(folder: &Path) -> Result<Pem, String> {
    let mut pem = Pem(Default::default());
    for (content, file) in pem.0.iter_mut().zip(FILES) {
        *content = tokio::fs::read(folder.join(file)).await.map_err(|error| format!("{file}: {error}"))?;
    }
    Ok(pem)
}
