//! A stand-in for Confluent's schema registry, after its published API. It takes only TLS, and `riffle` with the password `secret`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use riffle_e2e::repository;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::own_address;

pub struct Registry {
    pub address: SocketAddr,
    /// It has `ca.crt`, and a client's `holder.pem`.
    pub folder: TempDir,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each with its subject. Ids count from 1.
    schemas: Vec<(String, Value)>,
    is_down: bool,
    turned_away: usize,
}

impl Registry {
    pub fn start(needs_certificate: bool) -> Self {
        let (folder, listener) = (TempDir::new().unwrap(), TcpListener::bind((own_address(), 0)).unwrap());
        let (address, file) = (listener.local_addr().unwrap(), |name| folder.path().join(name));
        let mut certify = Command::new(repository("e2e/certificates.sh"));
        assert!(
            certify
                .args([&address.ip().to_string(), "server", "holder"])
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
                .success()
        );
        let mut tls = SslAcceptor::mozilla_modern_v5(SslMethod::tls_server()).unwrap();
        tls.set_certificate_chain_file(file("server.crt")).unwrap();
        tls.set_private_key_file(file("server.key"), SslFiletype::PEM).unwrap();
        tls.set_ca_file(file("ca.crt")).unwrap();
        if needs_certificate {
            tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        }
        let (tls, state) = (tls.build(), Arc::<Mutex<State>>::default());
        let shared = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for (stream, state) in listener.incoming().flatten().map_while(|it| Some((it, shared.upgrade()?)))
            {
                _ = tls.accept(stream).map(|stream| serve(BufReader::new(stream), &state));
            }
        });
        Self { address, folder, state }
    }

    /// Returns what a message of this schema starts with.
    pub fn add(&self, subject: &str, schema: &str, references: Value) -> Vec<u8> {
        let schemas = &mut self.state.lock().unwrap().schemas;
        schemas.push((subject.into(), json!({"schema": schema, "references": references})));
        [&[0][..], &(schemas.len() as u32).to_be_bytes()].concat()
    }

    pub fn subjects(&self) -> Vec<String> {
        self.state.lock().unwrap().schemas.iter().map(|(subject, _)| subject.clone()).collect()
    }

    pub fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    /// How many requests came while it was down.
    pub fn turned_away(&self) -> usize {
        self.state.lock().unwrap().turned_away
    }
}

fn serve(mut stream: BufReader<impl Read + Write>, state: &Mutex<State>) -> std::io::Result<()> {
    let head =
        Vec::from_iter((&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| {
        head.iter()
            .find_map(|it| it.split_once(": ").filter(|it| it.0.eq_ignore_ascii_case(name)))
            .map(|it| it.1)
    };
    let mut body = vec![0; header("content-length").map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let Some(request) = head.first().and_then(|it| it.strip_suffix(" HTTP/1.1")) else { return Ok(()) };
    let (status, reply) = match header("authorization") {
        Some(login)
            if login == format!("Basic {}", BASE64_STANDARD.encode("riffle:secret"))
                || login == "Bearer secret" =>
        {
            state.lock().unwrap().answer(request, serde_json::from_slice(&body).unwrap_or_default())
        }
        _ => (401, json!({"error_code": 401, "message": "Unauthorized"})),
    };
    let reply = reply.to_string();
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reply}",
        reply.len()
    )
}

impl State {
    fn answer(&mut self, request: &str, body: Value) -> (u16, Value) {
        let find = |subject: &str| {
            self.schemas.iter().position(|it| it.0 == subject && it.1["schema"] == body["schema"])
        };
        let reply = match Vec::from_iter(request.split('/'))[..] {
            _ if self.is_down => {
                self.turned_away += 1;
                return (503, json!({"error_code": 50001, "message": "Error in the backend datastore"}));
            }
            ["GET ", "schemas", "ids", id] => {
                (1..).zip(&self.schemas).find(|it| id.parse() == Ok(it.0)).map(|it| it.1.1.clone())
            }
            ["GET ", "subjects", subject, "versions", version] => self
                .schemas
                .iter()
                .filter(|it| it.0 == subject)
                .nth(version.parse::<usize>().unwrap() - 1)
                .map(|it| it.1.clone()),
            ["POST ", "subjects", subject] => find(subject).map(|index| json!({"id": index + 1})),
            ["POST ", "subjects", subject, "versions"] => {
                let known = find(subject);
                self.schemas.extend(known.is_none().then(|| (subject.to_owned(), body)));
                Some(json!({"id": known.map_or(self.schemas.len(), |index| index + 1)}))
            }
            _ => return (404, json!({"error_code": 404, "message": "HTTP 404 Not Found"})),
        };
        reply.map_or((404, json!({"error_code": 40403, "message": "Schema not found"})), |reply| (200, reply))
    }
}
