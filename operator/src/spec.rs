//! Checks what the CustomResourceDefinition cannot: configuration keys and pod templates.

pub mod autoscaler;
mod configuration;
#[cfg(test)]
mod converted;
mod pods;
pub mod savepoints;

use std::collections::BTreeMap;
use std::time::Duration;

pub use configuration::secrets;
use riffle_crds::{FlinkJobSpec, FlinkJobStatus, Revision};
use riffle_protocol::config::{DEFAULT_METRICS_PORT, Settings, parse_duration};
use serde_json::json;

use crate::names;
use crate::status::has_run;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
pub const DEFAULT_FAILED_PODS_LIFETIME: Duration = Duration::from_hours(1);

/// The timeouts of `spec.upgrade`.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub readiness: Duration,
    pub stop: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { readiness: DEFAULT_TIMEOUT, stop: DEFAULT_TIMEOUT }
    }
}

/// A spec from which children can be built.
#[derive(Debug)]
pub struct ValidSpec<'a> {
    pub fields: &'a FlinkJobSpec,
    /// The user's keys that the runtime acts on, under their current names.
    pub configuration: BTreeMap<String, String>,
    pub settings: Settings,
    pub timeouts: Timeouts,
    pub warnings: Vec<String>,
}

impl<'a> ValidSpec<'a> {
    /// The error says which field is wrong and what to do.
    pub fn new(fields: &'a FlinkJobSpec) -> Result<Self, String> {
        Self::read(fields, false)
    }

    /// The spec as it was read for a revision, if it is that revision's.
    pub fn of_revision(fields: &'a FlinkJobSpec, revision: &Revision) -> Option<Self> {
        let as_first_release = revision.pod_defaults.is_none();
        Self::read(fields, as_first_release).ok().filter(|spec| spec.hash() == revision.spec_hash)
    }

    fn read(fields: &'a FlinkJobSpec, as_first_release: bool) -> Result<Self, String> {
        let mut spec = Self {
            fields,
            configuration: BTreeMap::new(),
            settings: Settings::default(),
            timeouts: Timeouts::default(),
            warnings: Vec::new(),
        };
        let errors = configuration::read(&mut spec, as_first_release);
        let mut errors = Vec::from_iter(in_field("spec.flinkConfiguration", &errors));
        errors.extend(spec.read_timeouts().err().map(|error| format!("spec.upgrade: {error}")));
        errors.extend(failed_pods_lifetime(fields).err());
        errors.extend(autoscaler::Rules::of(fields).err());
        for (path, template) in [
            ("spec.podTemplate", &fields.pod_template),
            ("spec.jobManager.podTemplate", &fields.job_manager.pod_template),
            ("spec.taskManager.podTemplate", &fields.task_manager.pod_template),
        ] {
            let Some(template) = template else { continue };
            match pods::check_template(template, &fields.image) {
                Ok(warnings) => spec.warnings.extend(in_field(path, &warnings)),
                Err(error) => errors.push(format!("{path}: {error}")),
            }
        }
        for (path, resources) in [
            ("spec.jobManager.resources", &fields.job_manager.resources),
            ("spec.taskManager.resources", &fields.task_manager.resources),
        ] {
            spec.warnings
                .extend(in_field(path, resources.as_ref().and_then(pods::memory_warning).as_slice()));
        }
        if !errors.is_empty() {
            return Err(errors.join(". "));
        }
        savepoints::check(&spec)?;
        Ok(spec)
    }

    /// Refuses to move the storage of a job that has run, which would start it again from nothing.
    pub fn check_storage(self, stored: &FlinkJobStatus) -> Result<Self, String> {
        match &stored.revision {
            Some(revision) if has_run(stored) && revision.checkpoint_dir != self.checkpoint_dir() => {
                let remedy = match &revision.checkpoint_dir {
                    Some(dir) => format!("set it back to `{dir}`"),
                    None => "remove it".to_owned(),
                };
                Err(format!(
                    "spec.flinkConfiguration: `execution.checkpointing.dir` cannot change once the job has run; \
                 {remedy}, or create a new FlinkJob"
                ))
            }
            _ => Ok(self),
        }
    }

    /// The port for metrics. If a range is set, it is the first one, since no other process in the pod needs it.
    pub fn metrics_port(&self) -> u16 {
        self.settings.metrics_ports.map_or(DEFAULT_METRICS_PORT, |ports| ports.first)
    }

    fn read_timeouts(&mut self) -> Result<(), riffle_protocol::config::ConfigError> {
        let (policy, interval) = (&self.fields.upgrade, self.settings.checkpoint_interval);
        let read =
            |name, text: &Option<String>| text.as_ref().map(|text| parse_duration(name, text)).transpose();
        self.timeouts = Timeouts {
            readiness: read("readinessTimeout", &policy.readiness_timeout)?
                .unwrap_or(DEFAULT_TIMEOUT + interval),
            stop: read("stopTimeout", &policy.stop_timeout)?.unwrap_or(DEFAULT_TIMEOUT),
        };
        if policy.rollback && self.timeouts.readiness <= interval {
            self.warnings.push(format!(
                "`upgrade.readinessTimeout` ends before the first checkpoint is due ({interval:?}), so an upgrade \
                 will be rolled back"
            ));
        }
        Ok(())
    }

    /// A hash of the user's fields that shape the pods. It leaves out the operator's defaults, so that every version
    /// of the operator computes the same.
    ///
    /// A new field must be left out while it has its default, or upgrading the operator restarts every job.
    pub fn hash(&self) -> String {
        self.hash_at(self.fields.job.parallelism)
    }

    /// The hash that it would have with another `job.parallelism`.
    pub fn hash_at(&self, parallelism: i32) -> String {
        let FlinkJobSpec { job, job_manager, task_manager, .. } = self.fields;
        let mut fields = json!({
            "image": self.fields.image,
            "imagePullPolicy": self.fields.image_pull_policy,
            "serviceAccount": self.fields.service_account,
            "args": job.args,
            "parallelism": parallelism,
            "configuration": self.configuration,
            "podTemplate": self.fields.pod_template,
            "jobManager": [job_manager.resources, job_manager.pod_template],
            "taskManager": [task_manager.resources, task_manager.pod_template],
        });
        for (name, nonce) in [
            ("restartNonce", self.fields.restart_nonce),
            ("savepointRedeployNonce", job.savepoint_redeploy_nonce),
        ] {
            if let Some(nonce) = nonce {
                fields[name] = nonce.into();
            }
        }
        if let Some(script) = &job.sql {
            fields["sql"] = json!(script);
        }
        if let Some(volume) = &task_manager.state_volume {
            fields["stateVolume"] = json!(volume);
        }
        if let Some(tls) = &self.fields.tls {
            fields["tls"] = json!(tls);
        }
        fields.sort_all_objects();
        names::hash(&fields.to_string())
    }

    /// Where checkpoints go, fit to show in status: without a password, a query or a last slash.
    pub fn checkpoint_dir(&self) -> Option<String> {
        let dir = self.settings.checkpoint_dir.as_deref()?;
        let shown = match dir.split_once("://") {
            None => dir.to_owned(),
            Some((scheme, rest)) => {
                let rest = rest.split('?').next().unwrap_or(rest);
                let with_password = rest.rsplit_once('@').filter(|(user, _)| user.contains(':'));
                format!("{scheme}://{}", with_password.map_or(rest, |(_, place)| place))
            }
        };
        Some(shown.trim_end_matches('/').to_owned())
    }
}

/// How long a FAILED job keeps its pods.
pub fn failed_pods_lifetime(fields: &FlinkJobSpec) -> Result<Duration, String> {
    let Some(text) = &fields.job.keep_failed_pods else { return Ok(DEFAULT_FAILED_PODS_LIFETIME) };
    parse_duration("keepFailedPods", text).map_err(|error| format!("spec.job: {error}"))
}

fn in_field(path: &str, messages: &[String]) -> Option<String> {
    (!messages.is_empty()).then(|| format!("{path}: {}", messages.join(". ")))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::fixtures::job;
    use crate::names::MAIN_CONTAINER;

    fn hash(spec: Value) -> String {
        ValidSpec::new(&job(spec).spec).unwrap().hash()
    }

    fn refusal(spec: Value) -> String {
        ValidSpec::new(&job(spec).spec).unwrap_err()
    }

    #[test]
    fn spelling_ignored_keys_and_replicas_do_not_change_the_hash() {
        let plain = hash(json!({"flinkConfiguration": {"taskmanager.numberOfTaskSlots": "2"}}));
        let respelt = hash(json!({
            "flinkConfiguration": {"taskmanager": {"numberOfTaskSlots": 2}, "env.java.opts": "-Xmx1g"},
            "taskManager": {"replicas": 9},
        }));
        assert_eq!(plain, respelt);
        assert_ne!(plain, hash(json!({"flinkConfiguration": {"taskmanager.numberOfTaskSlots": 3}})));
    }

    #[test]
    fn the_hash_is_pinned_because_a_change_would_restart_every_job() {
        assert_eq!(hash(json!({"job": {"args": ["a"], "parallelism": 2}})), "4207b183c06b2d43");
    }

    #[test]
    fn wrong_configuration_is_refused_with_the_remedy() {
        for (configuration, remedy) in [
            (json!({"heartbeat.timeot": "1 s"}), "`heartbeat.timeout`"),
            (json!({"riffle.revision": 7}), "the operator manages `riffle.revision`"),
            (json!({"parallelism": {"default": 2}}), "spec.job.parallelism"),
            (json!({"state.checkpoints.dir": "/a", "execution.checkpointing.dir": "/b"}), "two spellings"),
            (json!({"io.tmp.dirs": "/disk,spill"}), "absolute paths"),
            (json!({"riffle.savepoint-on-finish": true}), "`execution.checkpointing.savepoint-dir`"),
            (json!({"heartbeat.timeout": "1 s"}), "longer than `heartbeat.interval`"),
        ] {
            let message = refusal(json!({"flinkConfiguration": configuration}));
            assert!(
                message.starts_with("spec.flinkConfiguration: ") && message.contains(remedy),
                "{message}"
            );
        }
    }

    #[test]
    fn all_that_is_wrong_is_named_at_once() {
        let keys = json!({
            "colour": "red", "heartbeat.interval": "often", "kubernetes.secrets": "a:/b", "parallelism.default": 2,
            "pipeline.max-parallelism": 0, "rest.port": 80, "riffle.revision": 7,
        });
        let template = json!({"spec": {"containers": [{"env": []}]}});
        let message = refusal(json!({"flinkConfiguration": keys, "podTemplate": template}));
        for name in
            keys.as_object().unwrap().keys().map(String::as_str).chain(["spec.podTemplate: a container"])
        {
            assert!(message.contains(name), "{name}: {message}");
        }
    }

    #[test]
    fn a_key_may_repeat_what_the_operator_or_another_spelling_says() {
        let repeated = json!({
            "rest.port": 8081, "jobmanager.rpc.port": "6123", "taskmanager.bind-host": "0.0.0.0",
            "s3.endpoint": "http://minio", "fs.s3a.endpoint": "http://minio",
        });
        assert_eq!(
            hash(json!({"flinkConfiguration": repeated})),
            hash(json!({"flinkConfiguration": {"s3.endpoint": "http://minio"}}))
        );
    }

    #[test]
    fn memory_in_flinks_megabytes_gets_a_warning() {
        let warnings = |memory| {
            let job =
                job(json!({"taskManager": {"resources": {"limits": {"cpu": "500m", "memory": memory}}}}));
            ValidSpec::new(&job.spec).unwrap().warnings.concat()
        };
        assert!(
            warnings("2048m").starts_with("spec.taskManager.resources: ")
                && warnings("2048m").contains("`2048Mi`")
        );
        assert_eq!(warnings("2048Mi"), "");
    }

    #[test]
    fn wrong_templates_are_refused_by_path() {
        for (containers, remedy) in [
            (json!("none"), "expected a sequence"),
            (json!([{"env": []}]), "has no name"),
            (json!([{"name": MAIN_CONTAINER, "image": "x"}]), "spec.image"),
            (json!([{"name": MAIN_CONTAINER, "env": [{"name": "RIFFLE_TOKEN"}]}]), "sets RIFFLE_TOKEN"),
        ] {
            let message =
                refusal(json!({"taskManager": {"podTemplate": {"spec": {"containers": containers}}}}));
            assert!(
                message.starts_with("spec.taskManager.podTemplate: ") && message.contains(remedy),
                "{message}"
            );
        }
    }

    #[test]
    fn the_checkpoint_dir_is_shown_without_credentials() {
        for (dir, shown) in [
            ("s3://key:pass/word@bucket/jobs/?sig=1", "s3://bucket/jobs"),
            ("abfs://container@account.example/jobs", "abfs://container@account.example/jobs"),
            ("/data/checkpoints/", "/data/checkpoints"),
        ] {
            let job = job(json!({"flinkConfiguration": {"execution.checkpointing.dir": dir}}));
            assert_eq!(ValidSpec::new(&job.spec).unwrap().checkpoint_dir().unwrap(), shown);
        }
    }
}
