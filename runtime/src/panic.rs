//! Turns a panic in a job's code into an error that says where it happened.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Catching {
    No,
    Yes,
    Quietly,
}

thread_local! {
    static CATCHING: Cell<Catching> = const { Cell::new(Catching::No) };
    /// The payload of a panic has no place; only the hook is told that.
    static LAST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    run(Catching::Yes, work)
}

/// As [`catch`], where a panic is no fault of the job's code, and so gets no backtrace in the log.
pub(crate) fn catch_quietly<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    run(Catching::Quietly, work)
}

fn run<T>(catching: Catching, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (mut work, mut result) = (Some(work), None);
    let payload = unwind(catching, &mut || {
        if let Some(work) = work.take() {
            result = Some(work());
        }
    });
    match result {
        Some(result) => result,
        None => Err(error_of(payload)),
    }
}

type Payload = Box<dyn Any + Send>;

/// Not generic, since a job would compile it thousands of times.
fn unwind(catching: Catching, work: &mut dyn FnMut()) -> Option<Payload> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let was_catching = CATCHING.replace(catching);
    let payload = panic::catch_unwind(AssertUnwindSafe(work)).err();
    CATCHING.set(was_catching);
    payload
}

#[cold]
fn error_of(payload: Option<Payload>) -> Error {
    let text = payload
        .as_ref()
        .and_then(|it| it.downcast_ref::<String>().map(String::as_str).or(it.downcast_ref().copied()));
    LAST_PANIC.take().unwrap_or_else(|| format!("panicked: {}", text.unwrap_or(NO_MESSAGE))).into()
}

const NO_MESSAGE: &str = "no message";

fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if CATCHING.get() == Catching::No {
            return previous(info);
        }
        let place = info.location().map_or_else(String::new, |place| format!(" at {place}"));
        let message = format!("panicked{place}: {}", info.payload_as_str().unwrap_or(NO_MESSAGE));
        let backtrace =
            if CATCHING.get() == Catching::Yes { Backtrace::capture() } else { Backtrace::disabled() };
        if backtrace.status() == BacktraceStatus::Captured {
            tracing::error!("The job's code {message}\n{backtrace}");
        }
        LAST_PANIC.set(Some(message));
    }));
}
