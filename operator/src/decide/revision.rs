//! Numbers the deployed specs, and says which state each goes on from.
//!
//! A number is written to status before any child uses it, by a write that fails if the FlinkJob has changed
//! meanwhile. So no number is given to two specs, and none goes back, whenever the operator dies.

use jiff::Timestamp;
use riffle_crds::{FlinkJobStatus, Revision, UpgradeMode};

use super::{autoscaler, restore};
use crate::children::{Kind, POD_DEFAULTS};
use crate::names::{self, Names, RECORD_ANNOTATION};
use crate::observation::Observation;
use crate::spec::ValidSpec;
use crate::status::{has_run, has_started, whole_seconds};

/// The latest revision. ConfigMaps repeat the record, in case someone has cleared the status.
pub fn deployed(seen: &Observation, stored: &FlinkJobStatus) -> Option<Revision> {
    let config_maps = seen.children.iter().filter(|(kind, _)| *kind == Kind::ConfigMap);
    config_maps
        .filter_map(|(_, map)| serde_json::from_str(names::annotation(map, RECORD_ANNOTATION)?).ok())
        .chain(stored.revision.clone())
        .max_by_key(|revision: &Revision| revision.number)
}

/// The revision that runs `spec` after `deployed`.
pub fn next(
    seen: &Observation,
    stored: &FlinkJobStatus,
    deployed: Option<&Revision>,
    spec: &ValidSpec,
) -> Revision {
    let (job, spec_hash) = (&spec.fields.job, spec.hash());
    let number = deployed.map_or(1, |deployed| deployed.number.saturating_add(1));
    let redeploys = |deployed: &Revision| {
        job.savepoint_redeploy_nonce.is_some_and(|nonce| Some(nonce) != deployed.savepoint_redeploy_nonce)
    };
    let (state_origin, from_savepoint, restored_from) = match deployed {
        None => (number, true, restore::predecessor(seen)),
        Some(deployed) if redeploys(deployed) => (number, true, None),
        // Resuming or retrying the same spec is no upgrade, so it keeps the state in every mode.
        Some(deployed) if job.upgrade_mode == UpgradeMode::Stateless && deployed.spec_hash != spec_hash => {
            match has_used_its_origin(seen, stored, deployed) {
                true => (number, false, None),
                false => (number, deployed.from_savepoint, deployed.restored_from.clone()),
            }
        }
        Some(deployed) => (deployed.state_origin, deployed.from_savepoint, deployed.restored_from.clone()),
    };
    Revision {
        number,
        spec_hash,
        parallelism: job.parallelism,
        first_parallelism: autoscaler::choice(spec.fields, stored, job.parallelism)
            .filter(|it| *it != job.parallelism),
        checkpoint_dir: spec.checkpoint_dir(),
        deploy_time: Some(whole_seconds(seen.now)),
        state_origin,
        from_savepoint,
        savepoint_redeploy_nonce: job.savepoint_redeploy_nonce,
        is_rollback: false,
        restored_from,
        pod_defaults: Some(POD_DEFAULTS),
        omits_user_ids: seen.pod_options.omit_user_ids,
        default_image: spec.fields.image.is_empty().then(|| seen.pod_options.sql_image.clone()),
        tls_secret: Names::of(&seen.job).tls_secret(spec.fields),
    }
}

/// Whether a JobManager has started from this revision's state origin. Until one has, a stateless edit keeps the
/// savepoint or the restored job to start from.
fn has_used_its_origin(seen: &Observation, stored: &FlinkJobStatus, deployed: &Revision) -> bool {
    seen.status_of(deployed).is_some()
        || has_started(stored)
        || (has_run(stored) && deployed.state_origin != deployed.number)
}

/// The revision after `deployed` that runs the spec of `earlier` again, from the latest state of its origin.
pub fn again(earlier: &Revision, deployed: &Revision, now: Timestamp) -> Revision {
    Revision {
        number: deployed.number.saturating_add(1),
        deploy_time: Some(whole_seconds(now)),
        first_parallelism: None,
        is_rollback: earlier.is_rollback || earlier.number != deployed.number,
        ..earlier.clone()
    }
}

/// `deployed`, once it has been rescaled in place to `spec`.
pub fn rescaled(deployed: &Revision, spec: &ValidSpec) -> Revision {
    let (parallelism, first) =
        (spec.fields.job.parallelism, deployed.first_parallelism.unwrap_or(deployed.parallelism));
    let first_parallelism = Some(first).filter(|first| *first != parallelism);
    Revision { spec_hash: spec.hash(), parallelism, first_parallelism, ..deployed.clone() }
}
