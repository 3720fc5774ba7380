//! What the function that is called for a window can see and do.

use super::TimeWindow;
use crate::operators::OutputTag;
use crate::task::Collector;
use crate::{Record, Result, Timestamp};

/// Turns what a window has folded into its output.
pub(crate) trait WindowFunction<K, R, Out>:
    FnMut(R, &mut WindowContext<'_, K, Out>) -> Result<()> + Clone + Send + Sync + 'static
{
}

impl<K, R, Out, F> WindowFunction<K, R, Out> for F where
    F: FnMut(R, &mut WindowContext<'_, K, Out>) -> Result<()> + Clone + Send + Sync + 'static
{
}

/// Knows the window that fires, and takes its output.
pub struct WindowContext<'a, K, Out> {
    pub(crate) key: &'a K,
    pub(crate) window: TimeWindow,
    pub(crate) watermark: Timestamp,
    pub(crate) is_early: bool,
    pub(crate) out: &'a mut Collector<Out>,
}

impl<'a, K, Out: Record> WindowContext<'a, K, Out> {
    /// The window's key.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The window's bounds. A count window spans all time.
    pub fn window(&self) -> TimeWindow {
        self.window
    }

    /// Whether the window is still open, and fires [early](crate::Windows::fire_early_every).
    pub fn is_early(&self) -> bool {
        self.is_early
    }

    /// The operator's watermark.
    pub fn current_watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The time on the machine's clock.
    pub fn current_processing_time(&self) -> Timestamp {
        self.out.now()
    }

    /// As [`Context::collect`](crate::Context::collect).
    #[inline]
    pub fn collect(&mut self, record: Out) -> Result<()> {
        self.out.collect(record)
    }

    /// As [`Context::output`](crate::Context::output).
    pub fn output<S: Record>(&mut self, tag: &OutputTag<S>, record: S) -> Result<()> {
        self.out.side_output(tag.name, record)
    }
}
