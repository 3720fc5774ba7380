//! Each query gives the rows, separated by commas, of the SQL query of the same name in `e2e/flink/nexmark`.
//!
//! The benchmark compiles this module too.

mod joins;
mod stateless;
mod windows;

use std::time::Duration;

use nexmark::event::{Auction, Event, Person};
use riffle::{DataStream, Timestamp, WatermarkStrategy};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Query {
    /// The events themselves, as JSON Lines for --input
    Events,
    /// Every bid
    Q0,
    /// Every bid, with its price in euros
    Q1,
    /// The bids on one auction in 123
    Q2,
    /// The auctions in category 10 whose sellers live in Oregon, Idaho or California
    Q3,
    /// The average winning price in each category, as each auction closes
    Q4,
    /// Every 2 seconds, the auctions with the most bids in the last 10
    Q5,
    /// The highest bids of each 10 seconds
    Q7,
    /// The people who opened an auction in the same 10 seconds in which they joined
    Q8,
    /// The number of bids in each session of each bidder
    Q11,
}

impl Query {
    /// `None` for the events themselves.
    pub fn rows(self, events: &DataStream<Event>) -> Option<DataStream<String>> {
        Some(match self {
            Self::Events => return None,
            Self::Q0 => stateless::q0(events),
            Self::Q1 => stateless::q1(events),
            Self::Q2 => stateless::q2(events),
            Self::Q3 => joins::q3(events),
            Self::Q4 => joins::q4(events),
            Self::Q5 => windows::q5(events),
            Self::Q7 => windows::q7(events),
            Self::Q8 => windows::q8(events),
            Self::Q11 => windows::q11(events),
        })
    }
}

pub fn watermarks() -> WatermarkStrategy<Event> {
    WatermarkStrategy::for_bounded_out_of_orderness(Duration::from_secs(4))
        .with_timestamp_assigner(|event: &Event| event.timestamp() as Timestamp)
}

/// What the queries need of a bid, as in the SQL's view.
#[derive(Clone, Serialize, Deserialize)]
struct Bid {
    auction: usize,
    bidder: usize,
    price: usize,
    date_time: u64,
    extra: String,
}

fn bids(events: &DataStream<Event>) -> DataStream<Bid> {
    events.flat_map(|event| {
        let Event::Bid(nexmark::event::Bid { auction, bidder, price, date_time, extra, .. }) = event else {
            return None;
        };
        Some(Bid { auction, bidder, price, date_time, extra })
    })
}

fn people_and_auctions(events: &DataStream<Event>) -> (DataStream<Person>, DataStream<Auction>) {
    // A stream with two consumers copies its records, so the many bids go first.
    let rest = events.filter(|event| !matches!(event, Event::Bid(_)));
    (
        rest.flat_map(|event| if let Event::Person(person) = event { Some(person) } else { None }),
        rest.flat_map(|event| if let Event::Auction(auction) = event { Some(auction) } else { None }),
    )
}

fn bid_row(Bid { auction, bidder, price, date_time, extra }: &Bid) -> String {
    format!("{auction},{bidder},{price},{date_time},{extra}")
}
