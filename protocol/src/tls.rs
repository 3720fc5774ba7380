//! Mutual TLS between the processes of one job, and from the operator to them.
//!
//! All of them show a certificate for the same name, and accept no other. So jobs that share an authority still
//! refuse each other.

use std::sync::Arc;
use std::{fmt, io};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::port::Stream;

/// The files of a [`Pem`], in its order. They are also the keys of a Secret, as cert-manager writes it.
pub const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
/// By itself, rustls asks the kernel for 4 kB at a time.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// The authorities to trust, a certificate with its chain, and its key.
#[derive(Clone, PartialEq)]
pub struct Pem(pub [Vec<u8>; 3]);

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pem(..)")
    }
}

/// Both sides of a job's connections.
#[derive(Clone)]
pub struct Tls {
    name: ServerName<'static>,
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

impl Tls {
    /// Fails unless a peer with the same files would accept them. The error names the file, and never quotes it.
    pub fn new(Pem([authorities, chain, key]): &Pem, name: &str) -> Result<Self, String> {
        let shown = name;
        let name = ServerName::try_from(name.to_owned()).map_err(|_| format!("`{name}` is no host name"))?;
        let (authorities, chain) = (certificates(authorities, "ca.crt")?, certificates(chain, "tls.crt")?);
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| "tls.key holds no private key as PEM without a password")?;

        let (mut roots, provider) =
            (RootCertStore::empty(), Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        roots.add_parsable_certificates(authorities);
        let (roots, untrusted) = (Arc::new(roots), |error| format!("ca.crt cannot be used: {error}"));
        let servers = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone());
        let servers = servers.build().map_err(untrusted)?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let clients = Arc::new(OfName(name.clone(), clients.build().map_err(untrusted)?));

        let (own, intermediates, now) = (&chain[0], &chain[1..], UnixTime::now());
        let as_server = servers.verify_server_cert(own, intermediates, &name, &[], now);
        as_server.and_then(|_| clients.verify_client_cert(own, intermediates, now)).map_err(|error| {
            format!(
                "tls.crt must be signed by ca.crt, and valid for {shown} as a server and as a client: {error}"
            )
        })?;

        let configure = || -> Result<_, rustls::Error> {
            let mut client = ClientConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(&[&TLS13])?
                .with_webpki_verifier(servers)
                .with_client_auth_cert(chain.clone(), key.clone_key())?;
            let mut server = ServerConfig::builder_with_provider(provider)
                .with_protocol_versions(&[&TLS13])?
                .with_client_cert_verifier(clients)
                .with_single_cert(chain, key)?;
            // Every connection proves itself with today's certificate.
            (client.resumption, server.send_tls13_tickets) = (Resumption::disabled(), 0);
            Ok(Self { name, client: Arc::new(client), server: Arc::new(server) })
        };
        configure().map_err(|error| format!("tls.key cannot be used with tls.crt: {error}"))
    }

    /// For an HTTP client.
    pub fn client_config(&self) -> ClientConfig {
        ClientConfig::clone(&self.client)
    }

    /// The server's side of the handshake.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Stream> {
        let stream = BufReader::with_capacity(READ_BUFFER_BYTES, stream);
        Ok(Box::new(TlsAcceptor::from(self.server.clone()).accept(stream).await?))
    }

    /// The client's side. If the server refuses the certificate, the first read fails.
    pub async fn connect(&self, stream: TcpStream) -> io::Result<Stream> {
        let stream = BufReader::with_capacity(READ_BUFFER_BYTES, stream);
        Ok(Box::new(TlsConnector::from(self.client.clone()).connect(self.name.clone(), stream).await?))
    }
}

/// At least one.
fn certificates(pem: &[u8], file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| format!("{file} holds no certificate as PEM"))
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Accepts only those clients of another verifier whose certificate is for a name.
#[derive(Debug)]
struct OfName(ServerName<'static>, Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for OfName {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.1.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let verified = self.1.verify_client_cert(certificate, intermediates, now)?;
        verify_server_name(&ParsedCertificate::try_from(certificate)?, &self.0).map(|()| verified)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.1.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.1.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_verify_schemes()
    }
}
