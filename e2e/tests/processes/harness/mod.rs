//! A cluster of processes on loopback, and the means to hurt and to audit it.

mod audit;
mod azure;
mod cluster;
mod kafka;
mod large_job;
mod postgres;
mod process;
mod proxy;
mod registry;
mod s3;
mod store;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use openssl::ssl::{SslConnector, SslFiletype, SslMethod};

pub use audit::{assert_sequence, committed_lines, files_in};
pub use azure::Azurite;
pub use cluster::{Cluster, Job, TOKEN, restart_counts, scaling};
pub use kafka::{Topics, shared_kafka};
pub use large_job::LargeJob;
pub use postgres::PostgresServer;
pub use process::Process;
pub use proxy::Proxy;
pub use registry::Registry;
pub use s3::{ACCESS_KEY, BUCKET, S3Server, SECRET_KEY};
pub use store::{Bucket, Store};

pub const FAULTY_JOB: &str = env!("CARGO_BIN_EXE_riffle-faulty-job");

/// The binary of the example jobs. It is another package's, which cargo does not build for these tests.
pub fn examples() -> &'static str {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| Path::new(FAULTY_JOB).with_file_name("riffle-examples"));
    assert!(PATH.exists(), "{} is missing: run `make build`", PATH.display());
    PATH.to_str().unwrap()
}

/// `riffle-sql`, which is another package's too.
pub fn sql() -> std::process::Command {
    std::process::Command::new(Path::new(examples()).with_file_name("riffle-sql"))
}

/// Copies the files below `from`.
pub fn copy_folder(from: &Path, to: &Path) {
    for name in files_in(from) {
        std::fs::create_dir_all(to.join(&name).parent().unwrap()).unwrap();
        std::fs::copy(from.join(&name), to.join(&name)).unwrap();
    }
}

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A loopback address that no other test uses, so that any port on it is free.
pub fn own_address() -> Ipv4Addr {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let [.., high, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, high | 0x80, low, NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Sends `request`, such as `GET /`, and returns the status code and the body.
pub fn http(address: SocketAddr, request: &str, headers: &str, body: &str) -> Option<(u16, String)> {
    converse(connect(address, request)?, request, headers, body)
}

/// Like [`http`], through OpenSSL, with the `ca.crt`, `tls.crt` and `tls.key` of a folder.
pub fn https(
    folder: &Path,
    address: SocketAddr,
    request: &str,
    headers: &str,
    body: &str,
) -> Option<(u16, String)> {
    let mut client = SslConnector::builder(SslMethod::tls()).unwrap();
    client.set_ca_file(folder.join("ca.crt")).unwrap();
    client.set_certificate_chain_file(folder.join("tls.crt")).unwrap();
    client.set_private_key_file(folder.join("tls.key"), SslFiletype::PEM).unwrap();
    let stream = client.build().connect(&address.ip().to_string(), connect(address, request)?).ok()?;
    converse(stream, request, headers, body)
}

fn connect(address: SocketAddr, request: &str) -> Option<TcpStream> {
    let stream = TcpStream::connect(address).ok()?;
    // A reading can be repeated, and a frozen process must not hold up the test. Other requests wait for the journal.
    stream
        .set_read_timeout(Some(if request.starts_with("GET") { Duration::from_secs(2) } else { PATIENCE }))
        .ok()?;
    Some(stream)
}

fn converse(
    mut stream: impl Read + Write,
    request: &str,
    headers: &str,
    body: &str,
) -> Option<(u16, String)> {
    write!(stream, "{request} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some((reply.split(' ').nth(1)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.to_owned()))
}
