//! `riffle.tls.dir`, with certificates that OpenSSL has made.

use std::path::{Path, PathBuf};
use std::process::Command;

use riffle_protocol::api::STATUS_PATH;
use riffle_protocol::env;

use crate::harness::{Cluster, Job, Process, TOKEN, http, https};

/// Makes an authority, and a folder for each of its two certificates.
fn certificates(cluster: &Cluster, authority: &str) -> [PathBuf; 2] {
    let (made, names) = (cluster.path(authority), ["first", "second"]);
    std::fs::create_dir(&made).unwrap();
    let mut script = Command::new(riffle_e2e::repository("e2e/certificates.sh"));
    assert!(
        script.arg(cluster.ip.to_string()).args(names).current_dir(&made).output().unwrap().status.success()
    );
    names.map(|name| {
        let folder = made.join(name);
        std::fs::create_dir(&folder).unwrap();
        for (from, to) in
            [("ca.crt", "ca.crt"), (&format!("{name}.crt"), "tls.crt"), (&format!("{name}.key"), "tls.key")]
        {
            std::fs::copy(made.join(from), folder.join(to)).unwrap();
        }
        folder
    })
}

fn replace(file: &str, from: &Path, to: &Path) {
    std::fs::copy(from.join(file), to.join(file)).unwrap();
}

#[test]
fn only_the_job_s_certificate_gets_in_and_a_new_one_needs_no_restart() {
    let mut cluster = Cluster::new(Job::Keyed, 2);
    let ([mounted, renewed], [foreign, _]) =
        (certificates(&cluster, "own"), certificates(&cluster, "foreign"));
    cluster.client_certificate = Some(renewed.clone());
    cluster
        .set(&format!("riffle.tls.name={}", cluster.ip))
        .set(&format!("riffle.tls.dir={}", mounted.display()));
    let before = cluster.start(2).until_checkpointing();

    let stranger = |folder: &Path| {
        let mut command = cluster.command();
        command.args(cluster.job_manager_address().map(|setting| format!("-D{setting}")));
        command.arg(format!("-Driffle.tls.dir={}", folder.display()));
        Process::spawn("stranger", command.env(env::ROLE, env::ROLE_TASK_MANAGER).env(env::TOKEN, TOKEN))
    };
    stranger(&foreign).await_log("TLS failed");
    stranger(Path::new("")).await_log("do both sides have the same `riffle.tls` settings?");
    stranger(&cluster.path("nowhere")).assert_exit(1, &["cannot use the certificate in", "ca.crt"]);
    let request = format!("GET {STATUS_PATH}");
    assert_eq!(http(cluster.rest_address(), &request, "", ""), None);
    // This one trusts the job, so it is the job that refuses.
    replace("ca.crt", &mounted, &foreign);
    assert_eq!(https(&foreign, cluster.rest_address(), &request, "", ""), None);

    replace("tls.crt", &renewed, &mounted);
    assert_eq!(cluster.until_checkpointing().task_managers, before.task_managers);
    cluster.job_manager().await_log("Keeping the earlier certificate");
    replace("tls.key", &renewed, &mounted);
    assert_eq!(cluster.until_checkpointing().restarts, 0);
    cluster.job_manager().await_log("Using the new certificate");

    cluster.task_managers[0].kill();
    cluster.start_task_manager();
    cluster.until("the region restarts", |status| status.restarts > 0);
    cluster.until_checkpointing();
    cluster.task_managers[1].await_log("Using the new certificate");
    cluster.finish();
}
