//! The queries that look at one bid at a time.

use nexmark::event::Event;
use riffle::DataStream;

use super::{Bid, bid_row, bids};

pub fn q0(events: &DataStream<Event>) -> DataStream<String> {
    bids(events).map(|bid| bid_row(&bid))
}

pub fn q1(events: &DataStream<Event>) -> DataStream<String> {
    bids(events).map(|Bid { auction, bidder, price, date_time, extra }| {
        let thousandths = price as u128 * 908;
        format!("{auction},{bidder},{}.{:03},{date_time},{extra}", thousandths / 1000, thousandths % 1000)
    })
}

pub fn q2(events: &DataStream<Event>) -> DataStream<String> {
    bids(events).filter(|bid| bid.auction % 123 == 0).map(|bid| format!("{},{}", bid.auction, bid.price))
}
