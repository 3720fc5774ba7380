//! Finds the containers that have crashed, and their last lines. The next crash, or the pod's end, takes their log.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::DecisionContext;
use crate::names::Role;
use crate::notice::publishable_within;
use crate::pods;

/// With the pod's name before them, they fit in an Event.
const MAX_LAST_LINES_BYTES: usize = 700;

/// The latest crash of one pod's main container.
pub struct Crash {
    pub pod_uid: String,
    pub time: Timestamp,
    pub message: String,
}

pub fn find<'a>(context: &'a DecisionContext) -> impl Iterator<Item = Crash> + 'a {
    let runs_the_job = |pod: &Pod| {
        (Role::JobManager.is_role_of(&pod.metadata) || Role::TaskManager.is_role_of(&pod.metadata))
            && pod.metadata.deletion_timestamp.is_none()
            && !pods::was_evicted(pod)
    };
    context.seen.pods.iter().filter(move |pod| runs_the_job(pod)).filter_map(|pod| {
        let exit =
            pods::terminations(pods::main_container(pod)?).next().filter(|exit| exit.exit_code != 0)?;
        let how = match exit.reason.as_deref() {
            Some("OOMKilled") => "ran out of memory".to_owned(),
            _ => format!("exited with code {}", exit.exit_code),
        };
        // Secrets are hidden first, since a cut could leave half of one.
        let said =
            publishable_within(usize::MAX, exit.message.as_deref().unwrap_or_default(), &context.secrets);
        let lines = Some(last_lines(said.trim())).filter(|lines| !lines.is_empty());
        let lines = lines.map(|lines| format!(". Its last lines:\n{lines}")).unwrap_or_default();
        let message = format!("The container of pod {} {how}{lines}", pod.name_any());
        Some(Crash { pod_uid: pod.uid()?, time: exit.finished_at.as_ref()?.0, message })
    })
}

/// Whole lines, unless the last alone is too long.
fn last_lines(text: &str) -> &str {
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_LAST_LINES_BYTES))..];
    tail.split_once('\n').filter(|_| tail.len() < text.len()).map_or(tail, |(_, whole)| whole)
}
