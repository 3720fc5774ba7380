//! Reads `spec.flinkConfiguration`.

use std::path::PathBuf;

use riffle_crds::FlinkJobSpec;
use riffle_protocol::config::{ConfigError, KEYS, canonical_key, flatten};
use serde_json::Value;

use super::ValidSpec;
use crate::ports::OWN_PORTS;

/// Keys that the operator sets, or that would cut the pods off from each other. Some are listed with the value that
/// they have anyway, which a spec may repeat.
const RESERVED_KEYS: &[(&str, Option<&str>)] = &[
    ("jobmanager.bind-host", Some("0.0.0.0")),
    ("jobmanager.rpc.address", None),
    ("jobmanager.rpc.port", Some("6123")),
    ("rest.port", Some("8081")),
    ("riffle.expected-run-id", None),
    ("riffle.job-id", None),
    ("riffle.journal.dir", None),
    ("riffle.revision", None),
    ("riffle.state-origin", None),
    ("riffle.tls.dir", None),
    ("riffle.tls.name", None),
    ("taskmanager.bind-host", Some("0.0.0.0")),
    ("taskmanager.data.port", Some("6121")),
    ("taskmanager.host", None),
    ("taskmanager.resource-id", None),
];
/// Keys that a field of `spec.job` stands for.
const FIELD_KEYS: &[(&str, &str)] = &[
    ("execution.state-recovery.ignore-unclaimed-state", "allowNonRestoredState"),
    ("execution.state-recovery.path", "initialSavepointPath"),
    ("parallelism.default", "parallelism"),
];
/// Flink's keys that release 0.1.0 ignored, and so left out of a spec's hash.
const ONCE_IGNORED_KEYS: &[&str] = &[
    "execution.checkpointing.aligned-checkpoint-timeout",
    "execution.checkpointing.unaligned.enabled",
    "execution.runtime-mode",
    "jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout",
    "jobmanager.adaptive-scheduler.submission.resource-stabilization-timeout",
    "jobmanager.scheduler",
    "state.backend.type",
    "taskmanager.memory.managed.fraction",
    "taskmanager.memory.managed.size",
    "taskmanager.network.memory.buffer-debloat.target",
];
const SECRET_KEYS: &[&str] = &["s3.access-key", "s3.secret-key"];

/// Fills in the configuration, the settings and their warnings. Returns all that is wrong.
pub fn read(spec: &mut ValidSpec, as_first_release: bool) -> Vec<String> {
    let pairs = match pairs(spec.fields) {
        Ok(pairs) => pairs,
        Err(error) => return vec![error.to_string()],
    };
    let (mut errors, mut others) = (Vec::new(), Vec::new());
    let is_set = |key: &str| pairs.iter().any(|(spelling, _)| spelling.trim() == key);
    for (spelling, value) in &pairs {
        let (spelling, value) = (spelling.trim(), value.trim());
        let key = canonical_key(spelling);
        if as_first_release && ONCE_IGNORED_KEYS.contains(&key) {
            spec.warnings.push(format!("`{spelling}` takes effect with the job's next revision"));
        } else if ONCE_IGNORED_KEYS.contains(&key) && spelling != key && is_set(key) {
            // That release took two spellings that differ. As in Flink, the current one counts.
            spec.warnings.push(format!("`{spelling}` is ignored, because `{key}` is set"));
        } else if let Some((_, field)) = FIELD_KEYS.iter().find(|(name, _)| *name == key) {
            errors.push(format!("set `spec.job.{field}` instead of `{spelling}`"));
        } else if let Some((_, usual)) = RESERVED_KEYS.iter().find(|(name, _)| *name == key) {
            errors.extend(
                (*usual != Some(value)).then(|| format!("the operator manages `{spelling}`; remove it")),
            );
        } else if !KEYS.iter().any(|known| known.name == key) {
            others.push((key, value));
        } else if spec
            .configuration
            .insert(key.to_owned(), value.to_owned())
            .is_some_and(|other| other != value)
        {
            errors.push(format!(
                "`{key}` has different values under two spellings, one of them `{spelling}`; keep one"
            ));
        }
    }
    let parallelism = spec.fields.job.parallelism.to_string();
    let used = spec.configuration.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let all = used.chain(others).chain([("parallelism.default", parallelism.as_str())]);
    for outcome in [spec.settings.set_all(all), spec.settings.check()] {
        match outcome {
            Ok(warnings) => spec.warnings.extend(warnings),
            Err(error) => errors.push(error.to_string()),
        }
    }
    for key in SECRET_KEYS.iter().filter(|key| spec.configuration.contains_key(**key)) {
        spec.warnings.push(format!(
            "`{key}` is copied to a ConfigMap; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY from a Secret in the \
             pod template instead"
        ));
    }
    let is_unfit = |folder: &PathBuf| folder.is_relative() || folder.parent().is_none();
    if spec.settings.temporary_dirs.is_some() && spec.settings.temporary_folders().iter().any(is_unfit) {
        errors.push(
            "`io.tmp.dirs` must be absolute paths below `/`, at which a volume can be mounted".to_owned(),
        );
    }
    let port = spec.metrics_port();
    if port == 0 || OWN_PORTS.contains(&port) {
        errors.push(format!("`metrics.reporter.prom.port` cannot be {port} in a pod; choose another"));
    }
    errors
}

/// The values in a spec that must not reach status or Events. Those of ignored and refused keys reach no pod and no
/// message in the first place.
pub fn secrets(fields: &FlinkJobSpec) -> Vec<String> {
    let pairs = pairs(fields).unwrap_or_default().into_iter();
    pairs
        .filter(|(key, _)| SECRET_KEYS.contains(&canonical_key(key.trim())))
        .map(|(_, value)| value)
        .collect()
}

fn pairs(fields: &FlinkJobSpec) -> Result<Vec<(String, String)>, ConfigError> {
    flatten(&Value::Object(fields.flink_configuration.clone().unwrap_or_default().0))
}
