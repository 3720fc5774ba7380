//! Flink's keys that Riffle refuses, because a job that went on without them would do something else than was asked.

/// Flink's keys that Riffle refuses, with what to do instead. The patterns are as in [`IGNORED`](super::IGNORED).
pub const REFUSED: &[(&str, &[&str])] = &[
    ("set `spec.savepoints.interval` instead", &["kubernetes.operator.periodic.savepoint.interval"]),
    ("set `spec.savepoints.maxCount` instead", &["kubernetes.operator.savepoint.history.max.count*"]),
    ("set `spec.savepoints.maxAge` instead", &["kubernetes.operator.savepoint.history.max.age*"]),
    ("set `spec.savepoints.onDeletion` instead", &["kubernetes.operator.job.savepoint-on-deletion"]),
    (
        "a deletion does not fire open windows: remove the key, and set `spec.savepoints.onDeletion` to keep them",
        &["kubernetes.operator.job.drain-on-savepoint-deletion"],
    ),
    ("set `spec.upgrade.rollback` instead", &["kubernetes.operator.deployment.rollback.enabled"]),
    ("set `spec.upgrade.readinessTimeout` instead", &["kubernetes.operator.deployment.readiness.timeout"]),
    (
        "set `metadata.name` and `metadata.namespace` instead",
        &["kubernetes.cluster-id", "kubernetes.namespace"],
    ),
    ("set `spec.image` instead", &["kubernetes.container.image", "kubernetes.container.image.ref"]),
    ("set `spec.imagePullPolicy` instead", &["kubernetes.container.image.pull-policy"]),
    ("set `spec.serviceAccount` instead", &["kubernetes.*.service-account", "kubernetes.service-account"]),
    (
        "set `spec.job.args` instead",
        &["$internal.application.program-args", "pipeline.global-job-parameters"],
    ),
    (
        "set `resources` in `spec.jobManager` or `spec.taskManager` instead",
        &["external-resource*", "kubernetes.*.cpu*", "kubernetes.*.memory.limit-factor"],
    ),
    (
        "set it in `spec.podTemplate`, or in the `podTemplate` of one role",
        &[
            "containerized.*.env.*",
            "kubernetes.*manager.annotations",
            "kubernetes.*manager.labels",
            "kubernetes.*manager.node-selector",
            "kubernetes.*manager.tolerations",
            "kubernetes.container.image.pull-secrets",
            "kubernetes.env.secretKeyRef",
            "kubernetes.hostnetwork.enabled",
            "kubernetes.persistent-volume-claim*",
            "kubernetes.pod-template-file*",
            "kubernetes.secrets",
        ],
    ),
    (
        "set `spec.tls` instead or, outside Kubernetes, `riffle.tls.dir`",
        &[
            "security.ssl.enabled",
            "security.ssl.internal.enabled",
            "security.ssl.rest.authentication-enabled",
            "security.ssl.rest.enabled",
        ],
    ),
    ("a path without a scheme is on the local disk: write whole URLs instead", &["fs.default-scheme"]),
    (
        "set the variables `AWS_SERVER_SIDE_ENCRYPTION` and `AWS_SSE_KMS_KEY_ID` instead",
        &["s3.encryption.*", "s3.server-side-encryption*", "s3.sse.*", "s3.sse.enabled"],
    ),
    (
        "a role is assumed by web identity only: name it on `spec.serviceAccount`",
        &["s3.assume*", "s3.iam-role*"],
    ),
    (
        "the S3 client has no such key: it takes its other settings from `AWS_*` variables, for all buckets alike",
        &["s3.*"],
    ),
    (
        "the Google Cloud Storage client takes its settings and credentials from `GOOGLE_*` variables instead",
        &["gs.*"],
    ),
    ("the Azure client takes its settings and credentials from `AZURE_*` variables instead", &["fs.azure.*"]),
];

/// Values with which a refused key asks for nothing, so that it is only ignored.
pub(super) const OFF_VALUES: &[(&str, &str)] = &[
    ("fs.default-scheme", "file:///"),
    ("kubernetes.hostnetwork.enabled", "false"),
    ("kubernetes.operator.job.drain-on-savepoint-deletion", "false"),
    ("kubernetes.operator.job.savepoint-on-deletion", "false"),
    ("s3.sse.enabled", "false"),
    ("s3.sse.type", "none"),
    ("security.ssl.*", "false"),
];
