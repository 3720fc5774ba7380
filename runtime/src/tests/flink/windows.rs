//! Each kind of window with reduce, aggregate and process. A result lists the ids of its events.

use std::time::Duration;

use crate::{AggregateFunction, DataStream, KeyedStream, OutputTag, WindowedStream, Windows};
use serde::{Deserialize, Serialize};

use super::case::{Event, Kind, Outputs, compare, compare_in_batch_mode, time};

const LATE: OutputTag<Ids> = OutputTag::new("late");

#[test]
fn tumbling_windows() {
    let windows = Windows::tumbling(ms(20));
    compare_time_windows("tumbling", windows);
    compare_time_windows("tumbling-offset", windows.with_offset_millis(7));
    compare_time_windows("tumbling-negative-offset", windows.with_offset_millis(-7));
}

#[test]
fn sliding_windows() {
    compare_time_windows("sliding", Windows::sliding(ms(40), ms(20)));
    compare_time_windows("sliding-uneven-offset", Windows::sliding(ms(50), ms(20)).with_offset_millis(7));
    compare_time_windows("sliding-with-gaps", Windows::sliding(ms(10), ms(20)));
}

#[test]
fn session_windows() {
    compare_time_windows("session", Windows::session(ms(10)));
}

#[test]
fn early_firings() {
    for (name, windows) in
        [("tumbling-early", Windows::tumbling(ms(60))), ("sliding-early", Windows::sliding(ms(50), ms(20)))]
    {
        compare(name, Kind::EarlyFirings, |events| {
            let windowed = || keyed(events).window(windows.fire_early_every(ms(7))).allowed_lateness(ms(15));
            outputs(windowed, Shape::Fixed).pop().into_iter().collect()
        });
    }
}

#[test]
fn count_windows() {
    compare("count", Kind::OneInput, |events| outputs(|| keyed(events).count_window(3), Shape::Count));
    compare("count-sliding", Kind::OneInput, |events| {
        outputs(|| keyed(events).sliding_count_window(5, 2), Shape::Count)
    });
}

#[test]
fn a_reduce_in_batch_mode_emits_once_for_each_key() {
    compare_in_batch_mode("reduce", Kind::OneInput, |events| {
        vec![("reduce", keyed(events).reduce(Ids::append).map(|ids| ids.show(Shape::Fixed)))]
    });
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Count,
    Fixed,
    /// The order in which sessions merge is not specified, so their ids are sorted.
    Session,
}

fn compare_time_windows(name: &str, windows: Windows) {
    let shape = if name == "session" { Shape::Session } else { Shape::Fixed };
    for (suffix, lateness) in [("", 0), ("-lateness", 15)] {
        compare(&format!("{name}{suffix}"), Kind::OneInput, |events| {
            let keyed = keyed(events);
            outputs(
                || keyed.window(windows).allowed_lateness(ms(lateness)).side_output_late_data(&LATE),
                shape,
            )
        });
    }
}

fn keyed(events: &DataStream<Event>) -> KeyedStream<String, Ids> {
    let ids = events.map(|event| Ids { key: event.key, ids: vec![event.id] }).set_parallelism(1);
    ids.key_by_ref(|ids| &ids.key)
}

fn outputs(windowed: impl Fn() -> WindowedStream<String, Ids>, shape: Shape) -> Outputs {
    let processed = windowed().process(move |records, ctx| {
        let ids = records.into_iter().flat_map(|record| record.ids).collect();
        let mut line = Ids { key: ctx.key().clone(), ids }.show(shape);
        if shape != Shape::Count {
            let window = ctx.window();
            line += &format!(" in {}..{} at {}", window.start, window.end, time(ctx.current_watermark()));
        }
        ctx.collect(line)
    });
    let show = move |ids: Ids| ids.show(shape);
    let mut outputs = vec![
        ("reduce", windowed().reduce(Ids::append).map(show)),
        ("aggregate", windowed().aggregate(Concatenate).map(show)),
    ];
    if shape != Shape::Count {
        outputs.push(("late", processed.side_output(&LATE).map(show)));
    }
    outputs.push(("process", processed));
    outputs
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Ids {
    key: String,
    ids: Vec<i64>,
}

impl Ids {
    fn append(&mut self, other: Self) {
        self.key = other.key;
        self.ids.extend(other.ids);
    }

    fn show(mut self, shape: Shape) -> String {
        if shape == Shape::Session {
            self.ids.sort_unstable();
        }
        format!("{} {}", self.key, self.ids.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone)]
struct Concatenate;

impl AggregateFunction for Concatenate {
    type In = Ids;
    type Accumulator = Ids;
    type Out = Ids;

    fn create_accumulator(&self) -> Ids {
        Ids::default()
    }

    fn add(&self, all: &mut Ids, next: &Ids) {
        all.append(next.clone());
    }

    fn merge(&self, all: &mut Ids, others: Ids) {
        all.append(others);
    }

    fn get_result(&self, all: Ids) -> Ids {
        all
    }
}
