use std::collections::BTreeSet;

use super::*;
use crate::config::{KEYS, Settings, parse_yaml};

const SECRET: &str = "hunter2";

fn set(key: &str, value: &str) -> Result<Option<String>, ConfigError> {
    Settings::default().set(key, value)
}

fn is_used(key: &str) -> bool {
    KEYS.iter().any(|known| known.name == canonical_key(key))
}

fn recorded() -> BTreeSet<&'static str> {
    names::recorded().flatten().collect()
}

#[test]
fn every_recorded_key_is_used_or_ignored_with_a_reason_or_refused_with_a_remedy() {
    let recorded = recorded();
    for key in
        ["job-result-store.storage-path", "kubernetes.operator.job.restart.failed", "job.autoscaler.enabled"]
    {
        assert!(recorded.contains(key), "the recording lacks {key}");
    }
    let mut undecided = Vec::new();
    for key in recorded.into_iter().filter(|key| !is_used(key)) {
        let (message, table) = match set(key, SECRET) {
            Ok(Some(warning)) => (warning, IGNORED),
            Err(error @ ConfigError::RefusedKey { .. }) => (error.to_string(), REFUSED),
            _ => {
                undecided.push(key);
                continue;
            }
        };
        assert!(table.iter().any(|(why, _)| message.ends_with(why)), "{message}");
        assert!(message.contains(&format!("`{key}`")) && !message.contains(SECRET), "{message}");
    }
    assert_eq!(undecided, [""; 0]);
}

#[test]
fn another_name_of_a_used_key_is_used_too_or_its_warning_names_the_key() {
    for mut names in names::recorded() {
        let key = names.next().unwrap();
        for other in names.filter(|other| is_used(key) && canonical_key(other) != canonical_key(key)) {
            let warning = set(other, "1").unwrap().unwrap_or_default();
            assert!(
                warning.contains(&format!("`{}`", canonical_key(key))),
                "{other} stands for {key}: {warning}"
            );
        }
    }
}

#[test]
fn no_pattern_is_listed_twice() {
    let mut seen = BTreeSet::new();
    assert_eq!(rules().map(|(pattern, _)| pattern).find(|pattern| !seen.insert(*pattern)), None);
}

/// A key that came to be used would change the spec's hash, and so restart a job that has it. The operator
/// knows those that did: the keys of unaligned checkpoints, the mode, the backend and the managed memory.
#[test]
fn all_that_riffle_0_1_ignored_is_still_ignored() {
    let released = "akka.* classloader.* env.java.* env.log.* jobmanager.heap.* jobmanager.memory.* pekko.* \
        pipeline.cached-files pipeline.classpaths pipeline.closure-cleaner-level pipeline.force-avro \
        pipeline.force-kryo pipeline.force-kryo-avro pipeline.generic-types pipeline.jars pipeline.object-reuse \
        pipeline.serialization-config task.cancellation.interval task.cancellation.timers.timeout \
        taskmanager.heap.* taskmanager.jvm-exit-on-oom taskmanager.memory.* high-availability high-availability.* \
        metrics.* execution.runtime-mode state.backend state.backend.* execution.checkpointing.incremental \
        execution.checkpointing.max-concurrent-checkpoints \
        execution.checkpointing.mode execution.checkpointing.unaligned.* blob.* \
        execution.checkpointing.checkpoints-after-tasks-finish execution.checkpointing.cleaner.* \
        execution.checkpointing.create-subdir execution.checkpointing.during-recovery.enabled \
        execution.checkpointing.file-merging.* execution.checkpointing.interval-during-backlog \
        execution.checkpointing.local-backup.* execution.checkpointing.snapshot-compression \
        execution.checkpointing.storage execution.checkpointing.write-buffer-size heartbeat.rpc-failure-threshold \
        pipeline.vertex-description-mode pipeline.vertex-name-include-index-prefix rest.address rest.bind-address \
        slot.idle.timeout slot.request.max-interval taskmanager.network.* taskmanager.rpc.port";
    let now_used = [
        "execution.checkpointing.unaligned.enabled",
        "execution.runtime-mode",
        "state.backend.type",
        "taskmanager.memory.managed.fraction",
        "taskmanager.memory.managed.size",
        "taskmanager.network.memory.buffer-debloat.target",
    ];
    let recorded = recorded();
    for pattern in released.split_whitespace() {
        let real = recorded.iter().filter(|key| matches(pattern, key)).map(|key| (*key).to_owned());
        let misspelt = real.clone().filter(|_| pattern.ends_with('*')).take(3).map(|key| key + "x");
        for key in real.chain(misspelt).chain([pattern.replace('*', "made.up")]) {
            let value = match key.rsplit('.').next() {
                Some("target") => "1 s",
                Some("runtime-mode") => "BATCH",
                _ => "true",
            };
            let is_ignored = set(&key, value).expect(&key).is_some();
            assert_eq!(is_ignored, !now_used.contains(&canonical_key(&key)), "{key}");
        }
    }
}

#[test]
fn a_key_whose_neglect_would_weaken_security_or_change_results_is_refused() {
    for (key, value, remedy) in [
        ("security.ssl.enabled", "true", "`spec.tls`"),
        ("security.ssl.internal.enabled", "true", "`spec.tls`"),
        ("security.ssl.rest.enabled", "TRUE", "`spec.tls`"),
        ("security.ssl.rest.authentication-enabled", "yes", "`spec.tls`"),
        ("s3.sse.type", "sse-kms", "AWS_SERVER_SIDE_ENCRYPTION"),
        ("fs.s3a.server-side-encryption-algorithm", "AES256", "AWS_SERVER_SIDE_ENCRYPTION"),
        ("presto.s3.sse.enabled", "true", "AWS_SERVER_SIDE_ENCRYPTION"),
        ("s3.assume-role.arn", SECRET, "web identity"),
        ("s3.bucket.logs.secret-key", SECRET, "for all buckets"),
        ("s3.session.token", SECRET, "`AWS_*`"),
        ("flink.hadoop.fs.azure.account.key.shop.dfs.core.windows.net", SECRET, "`AZURE_*`"),
        ("fs.gs.encryption.key", SECRET, "`GOOGLE_*`"),
        ("fs.default-scheme", "s3://bucket", "whole URLs"),
        ("containerized.taskmanager.env.PASSWORD", SECRET, "`spec.podTemplate`"),
        ("kubernetes.taskmanager.node-selector", "disk:ssd", "`spec.podTemplate`"),
        ("kubernetes.jobmanager.service-account", "reader", "`spec.serviceAccount`"),
        ("kubernetes.taskmanager.cpu.limit-factor", "2", "`resources`"),
        ("pipeline.global-job-parameters", "a:b", "`spec.job.args`"),
        ("kubernetes.operator.job.drain-on-savepoint-deletion", "true", "open windows"),
        ("kubernetes.operator.job.savepoint-on-deletion", "true", "`spec.savepoints.onDeletion`"),
        ("kubernetes.operator.deployment.rollback.enabled", "false", "`spec.upgrade.rollback`"),
    ] {
        let message = set(key, value).expect_err(key).to_string();
        assert!(message.contains(key) && message.contains(remedy) && !message.contains(SECRET), "{message}");
    }
}

#[test]
fn keys_that_no_jar_declares_and_switches_that_are_off_are_ignored() {
    for (key, value, reason) in [
        ("security.ssl.rest.enabled", "False", "anyway"),
        ("s3.sse.type", "none", "anyway"),
        ("fs.s3a.connection.maximum", "100", "no such tuning"),
        ("fs.s3.limit.total", "20", "no such tuning"),
        ("fs.s3a.impl", "S3AFileSystem", "no such tuning"),
        ("fs.s3a.connection.ssl.enabled", "false", "`s3.endpoint`"),
        ("fs.s3a.aws.credentials.provider", "WebIdentityTokenCredentialsProvider", "`AWS_*`"),
        ("gs.writer.chunk.size", "8m", "no such tuning"),
        ("fs.oss.accessKeySecret", SECRET, "no Hadoop"),
        ("containerized.master.env.ENABLE_BUILT_IN_PLUGINS", "a.jar", "JVM"),
        ("metrics.reporter.dghttp.apikey", SECRET, "Prometheus"),
        ("traces.reporter.otel.exporter.endpoint", "http://collector", "Prometheus"),
        ("job.autoscaler.utilization.target", "0.6", "spec.autoscaler"),
        ("kubernetes.operator.job.autoscaler.utilization.max", "0.9", "spec.autoscaler"),
        ("kubernetes.operator.snapshot.resource.enabled", "true", "Apache's operator"),
        ("kubernetes.operator.savepoint.dispose-on-delete", "true", "Apache's operator"),
        ("kubernetes.operator.bluegreen.abort.grace-period", "1m", "Apache's operator"),
    ] {
        let warning = set(key, value).expect(key).expect(key);
        assert!(warning.contains(key) && warning.contains(reason) && !warning.contains(SECRET), "{warning}");
    }
}

#[test]
fn s3_keys_count_under_the_prefixes_of_hadoop_and_presto() {
    for key in
        ["s3a.access-key", "fs.s3a.access.key", "presto.s3.access-key", "flink.hadoop.fs.s3a.access.key"]
    {
        let mut settings = Settings::default();
        assert_eq!(settings.set(key, SECRET).unwrap(), None);
        assert_eq!(settings.s3_access_key.unwrap().expose(), SECRET);
    }
}

#[test]
fn a_typo_within_a_family_is_refused_with_the_key_that_was_meant() {
    for (typed, meant) in [
        ("job-result-store.storage-pth", "job-result-store.storage-path"),
        ("security.ssl.rest.enable", "security.ssl.rest.enabled"),
        (
            "kubernetes.operator.periodic.savepoint.intreval",
            "kubernetes.operator.periodic.savepoint.interval",
        ),
        ("kubernetes.operator.savepoint.history.max-age", "kubernetes.operator.savepoint.history.max.age"),
        ("job.autoscaler.enable", "job.autoscaler.enabled"),
        ("fs.s3a.endpont", "s3.endpoint"),
        ("s3.secret_key", "s3.secret-key"),
        ("taskmanager.numberOfTaskSlot", "taskmanager.numberOfTaskSlots"),
        ("checkpointing.interval", "execution.checkpointing.interval"),
    ] {
        let error = set(typed, "true").expect_err(typed);
        assert!(matches!(error, ConfigError::UnknownKey { nearest, .. } if nearest == meant), "{error}");
    }
    let warning = set("metrics.reporter.prom.prot", "9999").unwrap().unwrap();
    assert!(warning.ends_with("`metrics.reporter.prom.port`"), "{warning}");
}

#[test]
fn no_key_with_a_letter_too_many_is_taken_in_silence() {
    let keys = KEYS.iter().map(|key| key.name).chain(recorded().into_iter().step_by(7));
    for typed in keys.map(|key| format!("{key}q")) {
        match set(&typed, "true") {
            Err(ConfigError::UnknownKey { nearest, .. }) => assert_ne!(nearest, "", "{typed}"),
            Ok(Some(warning)) if UNCHECKED_FAMILIES.iter().any(|family| matches(family, &typed)) => {
                assert!(warning.contains("the nearest known key"), "{warning}");
            }
            other => panic!("{typed}: {other:?}"),
        }
    }
}

#[test]
fn a_key_that_is_near_none_gets_no_hint() {
    for key in ["kafka.bootstrap.servers", "taskmanager.colour", "rest.in.peace", "timeout", "x", "", "größe"]
    {
        assert_eq!(set(key, "1").unwrap_err().to_string(), format!("unknown configuration key `{key}`"));
    }
}

#[test]
fn a_secret_after_a_wrong_separator_is_not_repeated() {
    for key in [
        "s3.secret-key:hunter2",
        "s3.secret-key hunter2",
        "s3.secret-key.hunter2",
        "metrics.reporter.a.password=hunter2",
    ] {
        let message = set(key, "=").map_or_else(|error| format!("{error} {error:?}"), Option::unwrap);
        assert!(message.contains('…') && !message.contains(SECRET), "{message}");
    }
}

#[test]
fn all_wrong_keys_are_named_at_once_and_warnings_are_grouped() {
    let wrong = [("colour", "red"), ("heartbeat.timeout", "ten"), ("kubernetes.secrets", "a:/b")];
    let message = Settings::default().set_all(wrong).unwrap_err().to_string();
    assert!(wrong.iter().all(|(key, _)| message.contains(key)), "{message}");

    let (mut settings, out_of_range) =
        (Settings::default(), [("parallelism.default", "40000"), ("heartbeat.timeout", "1s")]);
    settings.set_all(out_of_range).unwrap();
    let message = settings.check().unwrap_err().to_string();
    assert!(out_of_range.iter().all(|(key, _)| message.contains(key)), "{message}");

    assert_eq!(
        settings.set_all([("env.java.home", ""), ("pipeline.jars", "")]).unwrap(),
        ["configuration keys `env.java.home`, `pipeline.jars` are ignored: it only means something to a JVM"]
    );
}

#[test]
fn a_flood_of_keys_is_refused() {
    let file: String = (0..5_001).map(|number| format!("k{number}: 1\n")).collect();
    assert!(parse_yaml(&file).unwrap_err().to_string().contains("more than 5000 keys"));
}
