//! What a peer without the job's token can do to its processes: nothing.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use riffle_protocol::api::{self, JobStatus};
use riffle_protocol::env;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::harness::{Cluster, Job, PATIENCE, Process, TOKEN, eventually, http, own_address};
use crate::metrics::until_positive;

const PROTOCOL: u8 = 5;
const OTHER_TOKEN: &str = "another-jobs-token";

fn frame(content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32).to_be_bytes(), content].concat()
}

/// Sends `bytes`, and returns what comes back before the other side closes the connection, which it must.
fn exchange(address: SocketAddr, bytes: &[u8]) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // It may close before it has read everything.
    _ = stream.write_all(bytes);
    if let Err(error) = stream.read_to_end(&mut reply) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "{address} kept the connection open");
    }
    String::from_utf8_lossy(&reply).into_owned()
}

/// Requires that the job has noticed nothing since `before`, and that no token was shown.
fn assert_unharmed(cluster: &mut Cluster, before: &JobStatus) {
    let after = cluster.until_checkpointing();
    assert_eq!((after.epoch, after.restarts, &after.task_managers), (1, 0, &before.task_managers));
    assert_eq!((after.snapshots, after.problems), (vec![], vec![]));
    let status = cluster.request(&format!("GET {}", api::STATUS_PATH), true, "").unwrap().1;
    cluster.finish();
    let logs = cluster.job_managers.iter().chain(&cluster.task_managers).map(Process::log);
    for text in logs.chain([status]) {
        for forbidden in [TOKEN, OTHER_TOKEN, "panicked"] {
            assert!(!text.contains(forbidden), "`{forbidden}` is in {text}");
        }
    }
}

fn verbose_cluster() -> (Cluster, JobStatus) {
    let mut cluster = Cluster::new(Job::Keyed, 2);
    cluster.log_levels = "trace";
    let before = cluster.start(2).until_checkpointing();
    (cluster, before)
}

#[test]
fn registration_and_data_connections_need_the_token() {
    let (mut cluster, before) = verbose_cluster();
    for token in [OTHER_TOKEN, ""] {
        let mut command = cluster.command();
        command.args(cluster.job_manager_address().map(|setting| format!("-D{setting}")));
        command.env(env::ROLE, env::ROLE_TASK_MANAGER).env(env::TOKEN, token).env("RUST_LOG", "trace");
        let mut stranger = Process::spawn("stranger", &mut command);
        stranger.assert_exit(1, &["token is not this job's"]);
        assert!(!stranger.log().contains(TOKEN) && !stranger.log().contains(OTHER_TOKEN));

        let inquiry = json!({"protocol": 1, "token": token, "inquiry": true}).to_string();
        let answer = exchange(cluster.rpc_address(), &frame(inquiry.as_bytes()));
        assert!(answer.contains("RIFFLE_TOKEN") && answer.contains(r#""demands":null"#), "{answer}");
    }

    // The protocol and a token, then two TaskManager ids that are empty.
    let data_port = cluster.task_managers[0].listening_addresses()[0];
    let answer_to = |token: &str| {
        let hello = [&[PROTOCOL, token.len() as u8], token.as_bytes(), &[0; 4]].concat();
        exchange(data_port, &frame(&hello))
    };
    assert!(answer_to(TOKEN).contains("now belongs to taskmanager-0"), "the greeting is well formed");
    for token in [OTHER_TOKEN, ""] {
        assert!(answer_to(token).ends_with("the job's token does not match"));
    }
    assert_unharmed(&mut cluster, &before);
}

#[test]
fn every_request_that_changes_something_needs_the_token() {
    let (mut cluster, before) = verbose_cluster();
    let loss = json!({"taskManager": before.task_managers[0].id, "cause": "PodDeleted", "message": ""});
    let requests = [
        (format!("POST {}", api::LOST_PATH), loss),
        (format!("POST {}", api::SNAPSHOTS_PATH), json!({"id": "stop", "savepoint": true, "stop": true})),
        (format!("POST {}", api::DISPOSALS_PATH), json!({"path": cluster.path("savepoint")})),
        ("PATCH /jobs/job?mode=cancel".to_owned(), json!({})),
    ];
    let bearer = |token: &str| format!("Authorization: Bearer {token}\r\n");
    for (request, body) in requests {
        for authorization in [String::new(), bearer(""), bearer(OTHER_TOKEN), bearer(&TOKEN[..5])] {
            let headers = format!("{authorization}Content-Type: application/json\r\n");
            let send = || http(cluster.rest_address(), &request, &headers, &body.to_string());
            let (code, reply) = eventually("it answers", send);
            assert_eq!(code, 401, "{request} with {authorization:?}");
            assert!(!reply.contains(TOKEN));
        }
    }
    assert_unharmed(&mut cluster, &before);
}

#[test]
fn garbage_and_oversized_messages_on_every_port_harm_nothing() {
    let (mut cluster, before) = verbose_cluster();
    let processes = cluster.job_managers.iter().chain(&cluster.task_managers);
    let ports: Vec<_> = processes.flat_map(Process::listening_addresses).collect();
    assert_eq!(ports.len(), 4, "two of the JobManager's, and one of each TaskManager's: {ports:?}");
    let silent: Vec<_> =
        ports.iter().cycle().take(40).map(|port| TcpStream::connect(port).unwrap()).collect();

    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let endless_header = [&b"GET / HTTP/1.1\r\nName: "[..], &[b'x'; 1 << 20]].concat();
    let misplaced_token = frame(format!(r#"{{"protocol": "{TOKEN}"}}"#).as_bytes());
    let oversized = frame(&vec![b' '; 1 << 20]);
    for port in ports {
        for garbage in [&noise, &frame(&noise[..100]), &endless_header, &misplaced_token, &oversized] {
            let reply = exchange(port, garbage);
            assert!(reply.is_empty() || reply.starts_with("HTTP/1.1 4"), "{port} said {reply}");
        }
    }

    // Nor does the token make nonsense acceptable.
    let greeting = frame(json!({"protocol": PROTOCOL, "token": TOKEN}).to_string().as_bytes());
    for garbage in [frame(&[0xff; 100]), u32::MAX.to_be_bytes().to_vec()] {
        exchange(cluster.rpc_address(), &[greeting.clone(), garbage].concat());
    }
    for (body, code) in [(json!({"id": "x".repeat(17 << 10)}).to_string(), 413), ("{".to_owned(), 400)] {
        let send = || cluster.request(&format!("POST {}", api::SNAPSHOTS_PATH), true, &body);
        assert_eq!(eventually("it answers", send).0, code);
    }
    assert_unharmed(&mut cluster, &before);
    drop(silent);
}

#[test]
fn a_flood_of_idle_connections_on_every_port_harms_nothing_and_shuts_nobody_out() {
    let own_limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own_limit.maximum, ..own_limit }).unwrap();
    let mut cluster = Cluster::new(Job::Keyed, 2);
    cluster.descriptors = Some(256);
    let before = cluster.set("metrics.reporter.prom.port=0").start(2).until_checkpointing();
    let processes = cluster.job_managers.iter().chain(&cluster.task_managers);
    let ports: Vec<_> = processes.flat_map(Process::listening_addresses).collect();
    assert_eq!(ports.len(), 7);
    let flood: Vec<_> =
        ports.iter().cycle().take(7 * 300).map(|it| TcpStream::connect(it).unwrap()).collect();
    cluster.until_checkpointing();
    cluster.until_more_is_committed();
    until_positive(&cluster.task_managers[0], "process_open_fds");
    let is_open = |mut stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    eventually("each port keeps at most 32", || {
        (flood.iter().filter(|it| is_open(it)).count() <= 7 * 32).then_some(())
    });
    assert_unharmed(&mut cluster, &before);
    cluster.job_managers.iter().for_each(|it| assert!(!it.log().contains("Too many open files")));
}

#[test]
fn a_local_run_listens_only_if_asked_and_only_on_loopback() {
    for (settings, ports) in [(&[][..], 0), (&["-Drest.port=0", "-Djobmanager.bind-host=0.0.0.0"], 1)] {
        let cluster = Cluster::new(Job::Keyed, 2);
        let job = Process::spawn("job", cluster.command().args(settings).env(env::TOKEN, TOKEN));
        cluster.until_more_is_committed();
        let hosts: Vec<_> = job.listening_addresses().iter().map(SocketAddr::ip).collect();
        assert_eq!(hosts, vec![Ipv4Addr::LOCALHOST; ports]);
    }
}

#[test]
fn without_a_token_the_roles_listen_only_on_loopback() {
    let mut cluster = Cluster::new(Job::Sequence, 1);
    let never_answers = TcpListener::bind((own_address(), 0)).unwrap();
    let address = never_answers.local_addr().unwrap();
    cluster.set(&format!("jobmanager.rpc.address={}", address.ip())).set("rest.port=0");
    for (role, rpc_port, ports) in
        [(env::ROLE_JOB_MANAGER, 0, 2), (env::ROLE_TASK_MANAGER, address.port(), 1)]
    {
        let start = |host: &str| {
            let settings =
                [format!("-D{role}.bind-host={host}"), format!("-Djobmanager.rpc.port={rpc_port}")];
            Process::spawn(role, cluster.command().args(settings).env(env::ROLE, role))
        };
        let process = start("");
        process.await_log("listening on");
        let hosts: Vec<_> = process.listening_addresses().iter().map(SocketAddr::ip).collect();
        assert_eq!(hosts, vec![Ipv4Addr::LOCALHOST; ports]);
        start("0.0.0.0").assert_exit(1, &["needs a token"]);
    }
}
