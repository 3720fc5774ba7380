//! Clients that are polling for the job's end, or for the savepoint at which it ends.
//!
//! The JobManager goes away with its job. Without a wait for these, `flink stop` would fail after a stop that worked.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// One that has not asked for this long has gone. On a busy machine a browser takes seconds to draw the page.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Poller {
    /// A browser's tab, by the number that it has drawn.
    Page(u32),
    /// Whoever asked for the savepoint or the stop with this id.
    Savepoint(String),
}

#[derive(Default)]
pub(super) struct Pollers {
    expected_until: Mutex<HashMap<Poller, Instant>>,
    served: Notify,
}

impl Pollers {
    /// Notes a reply to `poller`, which will ask again unless that was the last.
    pub fn replied(&self, poller: Poller, is_last: bool) {
        let (now, mut expected) = (Instant::now(), self.expected_until.lock());
        expected.retain(|_, until| *until > now);
        if is_last {
            expected.remove(&poller);
            self.served.notify_waiters();
        } else {
            let until = now + PATIENCE;
            expected.insert(poller, until);
        }
    }

    /// Waits until each has had its last reply, or has gone.
    pub async fn all_served(&self) {
        loop {
            let served = self.served.notified();
            let latest = self.expected_until.lock().values().max().copied();
            let Some(until) = latest else { return };
            if timeout_at(until, served).await.is_err() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn the_wait_ends_with_the_last_reply_to_the_last_poller() {
        let (pollers, [first, second]) =
            (Pollers::default(), ["a", "b"].map(|id| Poller::Savepoint(id.into())));
        assert!(pollers.all_served().now_or_never().is_some());
        pollers.replied(first.clone(), false);
        pollers.replied(second.clone(), false);
        let mut served = pin!(pollers.all_served());
        for poller in [first, second] {
            assert!((&mut served).now_or_never().is_none());
            pollers.replied(poller, true);
        }
        assert!(served.now_or_never().is_some());
    }
}
