//! A real PostgreSQL of one test's own. `psql` is the judge of what it holds.

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};

use riffle_e2e::repository;
use rustix::process::Signal;
use tempfile::TempDir;

use super::{Process, eventually, own_address};

pub struct PostgresServer {
    pub ip: Ipv4Addr,
    process: Process,
    pub folder: TempDir,
}

fn script() -> Command {
    Command::new(repository("e2e/postgres.sh"))
}

fn serve(folder: &TempDir, ip: Ipv4Addr) -> Process {
    // None of these may change what a job reads or writes.
    let odd = ["-cDateStyle=SQL, DMY", "-cTimeZone=Asia/Kathmandu", "-cfsync=off"];
    let mut process =
        Process::spawn("postgres", script().arg("serve").arg(folder.path()).arg(ip.to_string()).args(odd));
    process.await_log("ready to accept connections");
    assert!(process.is_running());
    process
}

impl PostgresServer {
    pub fn start(statements: &str) -> Self {
        let (folder, ip) = (TempDir::new().unwrap(), own_address());
        let server = Self { ip, process: serve(&folder, ip), folder };
        server.sql(statements);
        server
    }

    /// It checks the server's certificate.
    pub fn url(&self) -> String {
        let (ip, folder) = (self.ip, self.folder.path().display());
        format!(
            "jdbc:postgresql://{ip}/postgres?user=riffle&password=secret&sslmode=verify-full&sslrootcert={folder}/ca.crt"
        )
    }

    /// A session that has been sent these statements, and ends with its standard input.
    pub fn begin(&self, statements: &str) -> Child {
        let mut command = script();
        command.args(["sql", &self.ip.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut session = command.spawn().unwrap();
        writeln!(session.stdin.as_mut().unwrap(), "{statements};").unwrap();
        session
    }

    /// The rows, with commas between their values.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let output = self.begin(statements).wait_with_output().unwrap();
        assert!(output.status.success(), "{statements}");
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        eventually(condition, || (self.sql(&format!("SELECT {condition}")) == ["t"]).then_some(()));
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// It ends as in a crash.
    pub fn crash(&mut self) {
        self.process.signal(Signal::QUIT);
        self.process.exit();
    }

    pub fn revive(&mut self) {
        self.process = serve(&self.folder, self.ip);
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        // A kill would leave its shared memory behind.
        self.crash();
    }
}
