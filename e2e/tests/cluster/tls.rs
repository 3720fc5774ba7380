//! `spec.tls`, as someone sees it who watches the network.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslMethod};
use openssl::x509::X509;
use riffle_e2e::{Browser, Container, Namespace, Sequence, Status, TestJob, eventually};
use serde_json::{Value, json};

const OWN_SECRET: &str = "sequence-pod-certificate";

fn secret(namespace: &Namespace, name: &str) -> Value {
    eventually("the Secret exists", || namespace.try_kubectl(&["get", "secret", name], "").is_ok());
    namespace.get(&["secret", name])["data"].take()
}

fn decoded(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()
}

/// Whether the token, a record and the status can be read, in the traffic of the JobManager and of a TaskManager. The
/// other TaskManager is replaced meanwhile, so that every kind of connection is made anew.
fn eavesdrop(sequence: &mut Sequence) -> [bool; 3] {
    let (namespace, before) = (sequence.job.namespace, sequence.job.wait_stable());
    let [job_managers, task_managers] = ["jobmanager", "taskmanager"].map(|role| sequence.job.pods(role));
    let mut of_task_manager = Vec::new();
    let of_job_manager = Container::of(namespace, &job_managers[0]).capture(|| {
        of_task_manager = Container::of(namespace, &task_managers[0]).capture(|| {
            namespace.force_delete(&task_managers[1]);
            sequence.job.wait("runs again", |it| it.restarts() > before.restarts() && it.is_ready());
            sequence.wait_for_commits();
        });
    });
    assert!(of_job_manager.len().min(of_task_manager.len()) > 10_000, "too little was captured");
    let packets = [of_job_manager, of_task_manager].concat();
    let token = decoded(&secret(namespace, "sequence-token")["token"]);
    [&token[..], b"confidential", b"restartCount"]
        .map(|text| packets.windows(text.len()).any(|it| it == text))
}

/// What the JobManager says to OpenSSL, which trusts `trusted`, shows `shown`, and lacks the token.
fn greet(address: SocketAddr, name: &str, trusted: &Value, shown: &Value) -> std::io::Result<String> {
    let mut client = SslConnector::builder(SslMethod::tls())?;
    client.cert_store_mut().add_cert(X509::from_pem(&decoded(&trusted["ca.crt"]))?)?;
    client.set_certificate(&*X509::from_pem(&decoded(&shown["tls.crt"]))?)?;
    client.set_private_key(&*PKey::private_key_from_pem(&decoded(&shown["tls.key"]))?)?;
    let mut stream = client.build().connect(name, TcpStream::connect(address)?).unwrap();
    let inquiry = json!({"protocol": 1, "token": "", "inquiry": true}).to_string();
    stream.write_all(&[&(inquiry.len() as u32).to_be_bytes(), inquiry.as_bytes()].concat())?;
    let mut answer = [0; 4096];
    stream.read(&mut answer).map(|length| String::from_utf8_lossy(&answer[..length]).into_owned())
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn with_tls_nothing_can_be_read_and_another_job_is_refused_and_it_goes_on_and_off_by_an_upgrade() {
    let namespace = Namespace::shared("tls");
    TestJob::prepare(&namespace);
    let args = "sequence --count 60000 --rate 100 --output /data/sequence --keyed --confidential";
    let spec = json!({"job": {"args": Vec::from_iter(args.split(' '))}, "upgrade": {"preflight": false}});
    let mut sequence = Sequence::start_keyed(&namespace, 2, TestJob::spec(spec));
    assert_eq!(eavesdrop(&mut sequence), [true; 3]);

    sequence.job.edit(json!({"tls": {}, "upgrade": null}));
    sequence.job.wait_revision(2);
    let first = secret(&namespace, OWN_SECRET);
    let due = json!({"stringData": {"renew-time": "2020-01-01T00:00:00Z"}}).to_string();
    namespace.kubectl(&["patch", "secret", OWN_SECRET, "-p", &due]);
    assert_eq!(eavesdrop(&mut sequence), [false; 3]);

    let page = namespace.port_forward("service/sequence-jobmanager", 8081);
    Browser::open(page.address).expect("#heading .badge", &["RUNNING"]);

    let args = ["sequence", "--count=1", "--output=/data/other"];
    namespace.start("other", json!({"job": {"args": args}, "tls": {}})).wait_finished();
    let (other, name) =
        (secret(&namespace, "other-pod-certificate"), format!("sequence-jobmanager.{}.svc", namespace.name));
    let greet = |shown| {
        greet(namespace.port_forward("service/sequence-jobmanager", 6123).address, &name, &first, shown)
    };
    assert!(greet(&first).unwrap().contains("RIFFLE_TOKEN"));
    let refusal = greet(&other).unwrap_err().to_string();
    assert!(refusal.contains("alert"), "{refusal}");

    eventually("the certificate is renewed", || {
        secret(&namespace, OWN_SECRET)["tls.crt"] != first["tls.crt"]
    });
    sequence.wait_for_commits();
    assert_eq!(sequence.job.wait("is ready", Status::is_ready).restarts(), 1);

    // A Secret of the user's is checked before the job is stopped for it.
    sequence.job.edit(json!({"tls": {"secretName": "other-pod-certificate"}}));
    sequence.job.wait("names the unfit certificate", |it| it.error().contains(&name) && it.revision() == 2);
    let data = json!({"ca.crt": first["ca.crt"], "tls.crt": first["tls.crt"], "tls.key": first["tls.key"]});
    let mine = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "data": data});
    namespace.try_kubectl(&["create", "-f-"], &mine.to_string()).unwrap();
    sequence.job.edit(json!({"tls": {"secretName": "mine"}}));
    sequence.job.wait_revision(3);

    sequence.job.edit(json!({"tls": null}));
    sequence.job.wait_revision(4);
    sequence.finish_with(&["--confidential"]);
}
