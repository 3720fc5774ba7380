//! Adds to a failure what other tasks know of it: where the sources stood, and which states were largest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indicatif::HumanBytes;
use riffle_protocol::api::MAX_MESSAGE_BYTES;
use riffle_protocol::state::ExecutionState;

use super::Region;
use super::region::Execution;
use crate::control::TRACE_MARK;
use crate::jobmanager::master::context::shortened_to;

/// The rest of a message is for its cause.
const MAX_TRACE_BYTES: usize = MAX_MESSAGE_BYTES * 2 / 3;
const NAMED_SOURCES: usize = 3;
const NAMED_STATES: usize = 3;

/// A message with more at its end. If there is too little room, its cause is cut first.
pub(in crate::jobmanager::master) fn extended(message: &str, more: &str) -> String {
    let own_trace =
        ["uid `", "source at "].iter().find_map(|first| message.rfind(&format!("{TRACE_MARK}{first}")));
    let (cause, trace) = message.split_at(own_trace.unwrap_or(message.len()));
    let trace = shortened_to(MAX_TRACE_BYTES, format!("{trace}{more}"));
    shortened_to(MAX_MESSAGE_BYTES - trace.len(), cause.to_owned()) + &trace
}

impl Region {
    /// Where its sources stood when they were cancelled, if the task that failed reads none itself. They ran ahead of
    /// that task, so the record to blame is before these places.
    pub fn upstream_places(&self) -> Option<String> {
        let failed = self.executions.iter().find(|it| it.state == ExecutionState::Failed)?;
        let places = self.executions.iter().filter(|_| !self.reads_source(failed));
        let mut places = places.filter_map(|execution| execution.diagnosis.place.as_deref());
        let named: Vec<_> = places.by_ref().take(NAMED_SOURCES).collect();
        let more = Some(places.count()).filter(|more| *more > 0).map(|more| format!("; and {more} more"));
        (!named.is_empty()).then(|| {
            format!("{TRACE_MARK}sources had got to {}{}", named.join("; "), more.unwrap_or_default())
        })
    }
}

/// What to add to the loss of a TaskManager that ran these, if it ran out of memory.
pub(super) fn largest_states<'a>(executions: impl Iterator<Item = &'a Execution>) -> String {
    let mut totals = BTreeMap::<_, u64>::new();
    for size in executions.flat_map(|execution| &execution.diagnosis.states).filter(|size| size.bytes > 0) {
        *totals.entry((&size.uid, &size.state)).or_default() += size.bytes;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, bytes)| Reverse(*bytes));
    let named = totals.iter().take(NAMED_STATES).map(|((uid, state), bytes)| {
        let state = state.as_ref().map_or("the state without keys".to_owned(), |state| format!("`{state}`"));
        format!("{state} of `{uid}` ({})", HumanBytes(*bytes))
    });
    match Vec::from_iter(named).join(", ") {
        none if none.is_empty() => none,
        all => format!("{TRACE_MARK}its largest states in memory, by estimate: {all}"),
    }
}
