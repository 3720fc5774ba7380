//! Runs programs, and waits for conditions.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// How long any one thing may take. It only ends a test that has failed, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The path of a file in this repository.
pub fn repository(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Runs a command with this input. Returns what it printed, or an error with what it complained of.
pub fn try_run(command: &[&str], input: &str) -> Result<String> {
    let (program, args) = command.split_first().context("an empty command")?;
    let mut child = Command::new(program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {program}"))?;
    child.stdin.take().context("no standard input")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{}` failed: {complaint}", command.join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Runs a command that must succeed.
#[track_caller]
pub fn run(command: &[&str]) -> String {
    try_run(command, "").expect("a command failed")
}

/// A program that listens on loopback until this is dropped.
pub struct Listener {
    /// Where it listens.
    pub address: SocketAddr,
    child: Child,
}

impl Listener {
    /// Waits until it has printed its port, after `mark`.
    pub(crate) fn start(command: &mut Command, mark: &str) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("the program starts");
        let mut listener = Self { address: (Ipv4Addr::LOCALHOST, 0).into(), child };
        let output = listener.child.stdout.take().expect("the output is piped");
        let mut lines = BufReader::new(output).lines().map_while(Result::ok);
        let port = lines.find_map(|line| line.split_once(mark)?.1.split(['.', ' ']).next()?.parse().ok());
        listener.address.set_port(port.expect("the program has ended without listening"));
        std::thread::spawn(move || lines.count());
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Waits until `probe` is true.
#[track_caller]
pub fn eventually(what: &str, mut probe: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !probe() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// Lays `overlay` over `base`, map by map.
pub fn merge(base: &mut serde_json::Value, overlay: serde_json::Value) {
    match overlay {
        serde_json::Value::Object(fields) if base.is_object() => {
            fields.into_iter().for_each(|(name, value)| merge(&mut base[name], value));
        }
        other => *base = other,
    }
}
