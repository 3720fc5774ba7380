//! Branches that write nothing, and make the job hard to show.

use std::path::Path;

use riffle::DataStream;

/// Each has a switch.
pub fn add_branches(numbers: &DataStream<u64>, switches: &Path) {
    let is_on = |switch| switches.join(switch).exists();
    if is_on("long-chain") {
        let names = (0..10).flat_map(|step| ["north", "south"].map(|side| (step, side)));
        names.fold(numbers.clone(), |stream, (step, side)| {
            stream
                .map(|it| it)
                .uid(format!("enrich-orders-with-customer-and-warehouse-data-step-{step}-{side}"))
        });
    }
    if is_on("crossing") {
        let [left, right] = ["left", "right"].map(|name| numbers.map(|it| it).name(name).disable_chaining());
        for (straight, across) in [(&left, &right), (&right, &left)] {
            straight.union(&across.key_by(|it| *it)).map(|it| it);
        }
    }
    if is_on("skewed") {
        let visitor = |it: &u64| if it.is_multiple_of(2) { "crawler".to_owned() } else { it.to_string() };
        numbers.key_by(visitor).map_with_state(|last: &mut Option<u64>, it| *last.insert(it)).uid("visits");
    }
}
