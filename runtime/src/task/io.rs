//! Asynchronous work for a task's thread: waits that a cancel ends, and work in the background.

use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::runtime::Handle;

use super::Timestamp;
use super::mailbox::Mailbox;
use crate::control::TaskFailure;
use crate::state::Host;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct TaskIo {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) runtime: Handle,
}

#[cfg(feature = "avro")]
thread_local!(static CURRENT: std::cell::OnceCell<TaskIo> = const { std::cell::OnceCell::new() });

#[cfg(feature = "avro")]
impl TaskIo {
    /// That of the task whose thread this is, for what a job calls in a closure that has no context.
    pub fn current() -> Option<Self> {
        CURRENT.with(|it| it.get().cloned())
    }

    pub(super) fn make_current(&self) {
        CURRENT.with(|it| _ = it.set(self.clone()));
    }
}

impl TaskIo {
    /// Processing time.
    pub fn now(&self) -> Timestamp {
        self.mailbox.now()
    }

    /// Asks, from any thread, for a tick at `time`. The task keeps only the earliest request, and then ticks all
    /// its operators. So each asks again, in every tick, for what it still waits for.
    pub fn tick_at(&self, time: Timestamp) {
        self.mailbox.tick_at(time);
    }

    /// Blocks the task's thread until `work` is done or the task must stop. Status shows `activity` meanwhile.
    pub fn wait<T, E: Into<Error>>(
        &self,
        activity: impl Into<Cow<'static, str>>,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let _in_runtime = self.runtime.enter();
        let waker = Waker::from(self.mailbox.clone());
        let mut work = pin!(work);
        self.mailbox.check()?;
        self.mailbox.doing(activity, || {
            loop {
                match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Ready(result) => return result.map_err(Into::into),
                    Poll::Pending => self.mailbox.wait(None)?,
                }
            }
        })
    }

    /// Shows in the job's status, until the attempt ends, what the task has gone on in spite of. Say each thing once.
    pub fn warn(&self, message: String) {
        self.mailbox.warnings.lock().push(message);
    }

    /// Makes each snapshot wait until [`Checkpoint::is_stop`](super::Checkpoint::is_stop) is known.
    pub fn learn_of_stops(&self) {
        self.mailbox.learns_of_stops.set(true);
    }

    /// Fails if the task must stop.
    #[cfg(feature = "kafka")]
    pub fn check(&self) -> Result<()> {
        self.mailbox.check()
    }

    pub fn request_checkpoint(&self) {
        self.mailbox.post_checkpoint_wish();
    }

    /// Runs `work` off the task's thread. Its error fails the task, and the task's end abandons it.
    pub fn spawn(&self, work: impl Future<Output = Result<()>> + Send + 'static) -> Background {
        let mailbox = self.mailbox.clone();
        let succeeded = self.runtime.spawn(async move {
            let work = async {
                let ended = AssertUnwindSafe(work).catch_unwind().await;
                ended.unwrap_or_else(|_| Err("work in the background panicked".into()))
            };
            let result = mailbox.stop.run_until_cancelled(work).await;
            if let Some(Err(error)) = &result {
                mailbox.fail(TaskFailure::from(error));
            }
            matches!(result, Some(Ok(())))
        });
        Background(succeeded.map(|joined| joined.unwrap_or(false)).boxed().shared())
    }

    /// As [`Self::spawn`], for a commit. Its checkpoint does not count as committed until `commit` has succeeded.
    pub fn spawn_commit(&self, commit: impl Future<Output = Result<()>> + Send + 'static) -> Background {
        let mailbox = self.mailbox.clone();
        mailbox.commits.begin();
        self.spawn(async move { commit.await.inspect(|()| mailbox.commits.succeed()) })
    }
}

impl Host for TaskIo {
    fn wait(&self, activity: &str, work: BoxFuture<'_, Result<()>>) -> Result<()> {
        self.wait(activity.to_owned(), work)
    }

    fn now(&self) -> Timestamp {
        self.now()
    }

    fn fail(&self, error: Error) {
        // An error that follows from a cancel is none.
        if self.mailbox.check().is_ok() {
            self.mailbox.fail(TaskFailure::from(&error));
        }
    }
}

/// Work that [`TaskIo::spawn`] started.
#[derive(Clone)]
pub(crate) struct Background(Shared<BoxFuture<'static, bool>>);

impl Background {
    pub fn has_succeeded(&self) -> bool {
        self.0.clone().now_or_never() == Some(true)
    }

    /// If this fails, the task is already stopping, for the real cause.
    pub async fn success(self) -> Result<()> {
        if self.0.await { Ok(()) } else { Err("work in the background did not complete".into()) }
    }
}
