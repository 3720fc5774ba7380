//! The queries on windows of event time.

use std::time::Duration;

use nexmark::event::Event;
use riffle::{DataStream, Windows};

use super::{bid_row, bids, people_and_auctions};

const TWO_SECONDS: Duration = Duration::from_secs(2);
const TEN_SECONDS: Duration = Duration::from_secs(10);

pub fn q5(events: &DataStream<Event>) -> DataStream<String> {
    let counts = bids(events)
        .map(|bid| (bid.auction, 1_u64))
        .key_by(|&(auction, _)| auction)
        .window(Windows::sliding(TEN_SECONDS, TWO_SECONDS))
        .reduce(|total, (_, count)| total.1 += count)
        .uid("counts");
    // A count has the last timestamp of its window, so each of these windows gets the counts of one.
    counts
        .window_all(Windows::tumbling(TWO_SECONDS))
        .process(|counts, ctx| {
            let most = counts.iter().map(|&(_, count)| count).max();
            let mut hottest = counts.into_iter().filter(|&(_, count)| Some(count) == most);
            hottest.try_for_each(|(auction, count)| ctx.collect(format!("{auction},{count}")))
        })
        .uid("hottest")
}

pub fn q7(events: &DataStream<Event>) -> DataStream<String> {
    let bids = bids(events);
    let keep_highest = |highest: &mut usize, price: usize| *highest = price.max(*highest);
    // In two steps, so that the subtasks share the work.
    let highest = bids
        .map(|bid| bid.price)
        .key_by(|price| price % 128)
        .window(Windows::tumbling(TEN_SECONDS))
        .reduce(keep_highest)
        .uid("high")
        .window_all(Windows::tumbling(TEN_SECONDS))
        .reduce(keep_highest)
        .uid("highest");
    // From the window's start up to and including its end, which is 1 ms after the price's timestamp.
    highest
        .key_by(|&price| price)
        .interval_join(&bids.key_by(|bid| bid.price), -9_999..=1)
        .apply(|_, bid| bid_row(bid))
        .uid("highest-bids")
}

pub fn q8(events: &DataStream<Event>) -> DataStream<String> {
    let (people, auctions) = people_and_auctions(events);
    let people = people.map(|person| (person.id, person.name)).key_by(|&(id, _)| id);
    let sellers = auctions.map(|auction| auction.seller).key_by(|&seller| seller);
    people
        .join(&sellers, Windows::tumbling(TEN_SECONDS))
        .co_group(|joined, selling, ctx| match joined.first().filter(|_| !selling.is_empty()) {
            Some((id, name)) => ctx.collect(format!("{id},{name},{}", ctx.window().start)),
            None => Ok(()),
        })
        .uid("new-sellers")
}

pub fn q11(events: &DataStream<Event>) -> DataStream<String> {
    bids(events)
        .map(|bid| (bid.bidder, 1_u64))
        .key_by(|&(bidder, _)| bidder)
        .window(Windows::session(TEN_SECONDS))
        .reduce_and_process(
            |total, (_, count)| total.1 += count,
            |(bidder, count), ctx| {
                let session = ctx.window();
                ctx.collect(format!("{bidder},{count},{},{}", session.start, session.end))
            },
        )
        .uid("sessions")
}
