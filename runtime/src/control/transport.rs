//! Turns a socket into a connection between the job's processes: in plain text, or with mutual TLS.

use std::io;
use std::sync::Arc;

use riffle_protocol::config::Settings;
use riffle_protocol::port::Stream;
use tokio::net::TcpStream;

#[cfg(feature = "tls")]
use super::certificates::Certificates;
use crate::Result;

/// The default is plain text.
#[derive(Clone, Default)]
pub(crate) struct Transport(Option<Arc<Certificates>>);

impl Transport {
    pub async fn new(settings: &Settings) -> Result<Self> {
        let Some(folder) = &settings.tls_dir else { return Ok(Self(None)) };
        let name = settings.tls_name.as_ref().unwrap_or(&settings.rpc_address);
        Ok(Self(Some(Arc::new(Certificates::load(folder, name).await?))))
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<Stream> {
        stream.set_nodelay(true)?;
        match &self.0 {
            Some(certificates) => certificates.accept(stream).await,
            None => Ok(Box::new(stream)),
        }
    }

    pub async fn connect(&self, stream: TcpStream) -> io::Result<Stream> {
        stream.set_nodelay(true)?;
        match &self.0 {
            Some(certificates) => certificates.connect(stream).await,
            None => Ok(Box::new(stream)),
        }
    }
}

/// A binary without the feature has none.
#[cfg(not(feature = "tls"))]
enum Certificates {}

#[cfg(not(feature = "tls"))]
impl Certificates {
    async fn load(_folder: &str, _name: &str) -> Result<Self> {
        Err("TLS is asked for, but this binary lacks it: build it with the feature `tls` of riffle-runtime"
            .into())
    }

    async fn accept(&self, _: TcpStream) -> io::Result<Stream> {
        match *self {}
    }

    async fn connect(&self, _: TcpStream) -> io::Result<Stream> {
        match *self {}
    }
}
