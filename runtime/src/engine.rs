//! What `riffle-sql` needs of the runtime beyond the public API. None of it is promised: the two crates are released
//! together.
//!
//! The methods of public types that are marked `doc(hidden)` belong to it too.

pub use crate::connectors::engine::*;
pub use crate::encoding::{describe_as, serialize_packed};
pub use crate::operators::TimeRules;
pub use crate::state::Remarks;
pub use crate::terminal::show_above_progress;
