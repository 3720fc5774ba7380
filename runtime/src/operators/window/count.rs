//! Windows of a number of records. As in Flink, their output has the highest timestamp.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Fold, TimeWindow, WindowContext, WindowFunction};
use crate::operators::{KeyedContext, KeyedProcessFunction, KeyedRuntimeContext};
use crate::state::{Migratable, Values};
use crate::{Record, Result, Timestamp};

const ALL_TIME: TimeWindow = TimeWindow { start: Timestamp::MIN, end: Timestamp::MAX };

/// What a key has had since its window last fired.
#[derive(Serialize, Deserialize)]
struct Tally<C> {
    count: u64,
    contents: C,
}

enum Tallies<T, C> {
    /// Windows that do not overlap fold as records come.
    Folded(Rc<RefCell<Values<Tally<C>>>>),
    /// Others keep the last `size` records.
    Recent(Rc<RefCell<Values<Tally<VecDeque<T>>>>>),
}

pub(crate) struct CountWindows<K, T: Record, F: Fold<T>, W, Out> {
    size: u64,
    slide: u64,
    tallies: Tallies<T, F::Contents>,
    fold: F,
    function: W,
    types: PhantomData<fn(K) -> Out>,
}

impl<K: Record + Eq, T: Record, F: Fold<T>, W, Out> CountWindows<K, T, F, W, Out> {
    pub fn open(
        size: u64,
        slide: u64,
        fold: F,
        function: W,
        runtime: &mut KeyedRuntimeContext<'_, K>,
    ) -> Result<Self> {
        let (backend, restored) = (&mut runtime.backend, &mut runtime.runtime.operator.restored);
        restored.declare_definition("window", format!("of {size} records, every {slide}"))?;
        let tallies = if size == slide {
            Tallies::Folded(backend.values::<_, Tally<F::Own>>("count-window", None, restored)?)
        } else {
            Tallies::Recent(backend.values::<_, Tally<VecDeque<Migratable<T>>>>(
                "recent-records",
                None,
                restored,
            )?)
        };
        Ok(Self { size, slide, tallies, fold, function, types: PhantomData })
    }
}

impl<K: Record + Eq, T: Record, F: Fold<T>, W, Out: Record> KeyedProcessFunction
    for CountWindows<K, T, F, W, Out>
where
    W: WindowFunction<K, F::Result, Out>,
{
    type Key = K;
    type In = T;
    type Out = Out;

    #[inline]
    fn process(&mut self, record: T, ctx: &mut KeyedContext<'_, K, Out>) -> Result<()> {
        let (size, slide, fold) = (self.size, self.slide, &mut self.fold);
        let full = match &mut self.tallies {
            Tallies::Folded(state) => state.borrow_mut().modify(ctx.id, |tally| {
                match tally {
                    Some(tally) => {
                        tally.count += 1;
                        fold.add(&mut tally.contents, Cow::Owned(record));
                    }
                    None => *tally = Some(Tally { count: 1, contents: fold.begin(Cow::Owned(record)) }),
                }
                tally.take_if(|tally| tally.count >= size).map(|tally| tally.contents)
            }),
            Tallies::Recent(state) => state.borrow_mut().modify(ctx.id, |tally| {
                let Tally { count, contents: recent } =
                    tally.get_or_insert(Tally { count: 0, contents: VecDeque::new() });
                recent.push_back(record);
                while recent.len() as u64 > size {
                    recent.pop_front();
                }
                *count += 1;
                if *count < slide {
                    return None;
                }
                *count = 0;
                let mut records = recent.iter().map(Cow::Borrowed);
                let mut contents = fold.begin(records.next()?);
                records.for_each(|record| fold.add(&mut contents, record));
                Some(contents)
            }),
        };
        let Some(contents) = full else { return Ok(()) };
        let (key, watermark) = (ctx.key(), ctx.current_watermark());
        let arrival = ctx.timestamp().unwrap_or(Timestamp::MIN);
        ctx.out.set_timestamp(Timestamp::MAX);
        let mut window = WindowContext { key, window: ALL_TIME, watermark, is_early: false, out: ctx.out };
        (self.function)(fold.result(contents), &mut window)?;
        ctx.out.set_timestamp(arrival);
        Ok(())
    }
}
