//! Adds to an operator's error the key and the record that it failed at.

use crate::Error;
use crate::encoding::cut;
use crate::state::KeyedState;

/// In status, where a failure has little room.
const SHOWN_RECORD_CHARS: usize = 200;

/// For the record at `index` of the current batch. `describe` gives its content, if the job asks for that.
#[cold]
pub(super) fn record(
    error: Error,
    operator: &str,
    state: Option<&mut dyn KeyedState>,
    index: usize,
    describe: &dyn Fn(usize) -> Option<String>,
) -> Error {
    error.traced(|| {
        let (key, record) = (state.and_then(|state| state.describe_key_of(index)), describe(index));
        record.iter().for_each(|record| tracing::warn!("`{operator}` has failed at the record {record}"));
        let record = record.map(|record| format!("record {}", cut(record, SHOWN_RECORD_CHARS)));
        key.map(|key| format!("key {key}")).into_iter().chain(record)
    })
}

/// For a timer or a window that was firing.
#[cold]
pub(super) fn firing_key(error: Error, state: Option<&mut dyn KeyedState>) -> Error {
    error.traced(|| Some(format!("key {}", state?.describe_firing_key()?)))
}
