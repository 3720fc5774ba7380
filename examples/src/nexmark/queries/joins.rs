//! The queries that join two kinds of event through keyed state.

use nexmark::event::{Auction, Bid, Event, Person};
use riffle::{
    DataStream, KeyedCoProcessFunction, KeyedContext, ListState, Result, Timer, Timestamp, ValueState,
};
use serde::{Deserialize, Serialize};

use super::people_and_auctions;

pub fn q3(events: &DataStream<Event>) -> DataStream<String> {
    let (people, auctions) = people_and_auctions(events);
    let locals = people.filter(|person| ["or", "id", "ca"].contains(&person.state.as_str()));
    let auctions = auctions.filter(|auction| auction.category == 10);
    locals
        .key_by(|person| person.id)
        .connect(&auctions.key_by(|auction| auction.seller))
        .process(|runtime| {
            Ok(Sellers { seller: runtime.value_state("seller")?, waiting: runtime.list_state("waiting")? })
        })
        .uid("sellers")
}

struct Sellers {
    seller: ValueState<String>,
    /// The auctions that came before their seller.
    waiting: ListState<usize>,
}

impl KeyedCoProcessFunction for Sellers {
    type Key = usize;
    type In1 = Person;
    type In2 = Auction;
    type Out = String;

    fn process1(&mut self, person: Person, ctx: &mut KeyedContext<usize, String>) -> Result<()> {
        let seller = format!("{},{},{}", person.name, person.city, person.state);
        for auction in self.waiting.take(ctx) {
            ctx.collect(format!("{seller},{auction}"))?;
        }
        self.seller.update(ctx, seller);
        Ok(())
    }

    fn process2(&mut self, auction: Auction, ctx: &mut KeyedContext<usize, String>) -> Result<()> {
        match self.seller.value(ctx) {
            Some(seller) => ctx.collect(format!("{seller},{}", auction.id))?,
            None => self.waiting.add(ctx, auction.id),
        }
        Ok(())
    }
}

/// SQL's result is a table that changes. This writes `category,average,auctions so far` for each change.
pub fn q4(events: &DataStream<Event>) -> DataStream<String> {
    // A stream with two consumers copies its records, so their texts go first.
    let parts = events.map(|event| match event {
        Event::Auction(Auction { id, category, date_time, expires, .. }) => {
            (Some(Lot { id, category, opens: date_time as Timestamp, expires: expires as Timestamp }), None)
        }
        Event::Bid(Bid { auction, price, date_time, .. }) => {
            (None, Some(Offer { auction, price, time: date_time as Timestamp }))
        }
        Event::Person(_) => (None, None),
    });
    let (lots, offers) = (parts.flat_map(|(lot, _)| lot), parts.flat_map(|(_, offer)| offer));
    let sales = lots
        .key_by(|lot| lot.id)
        .connect(&offers.key_by(|offer| offer.auction))
        .process(|runtime| {
            Ok(Sales { lot: runtime.value_state("lot")?, offers: runtime.list_state("offers")? })
        })
        .uid("sales");
    sales
        .key_by(|&(category, _)| category)
        .map_with_state(|totals: &mut Option<(u64, u64)>, (category, price)| {
            let (sum, count) = totals.get_or_insert_default();
            (*sum, *count) = (*sum + price as u64, *count + 1);
            format!("{category},{},{count}", *sum / *count)
        })
        .uid("averages")
}

#[derive(Clone, Serialize, Deserialize)]
struct Lot {
    id: usize,
    category: usize,
    opens: Timestamp,
    expires: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    auction: usize,
    price: usize,
    time: Timestamp,
}

/// Emits an auction's category and winning price when it expires.
struct Sales {
    lot: ValueState<Lot>,
    offers: ListState<Offer>,
}

impl KeyedCoProcessFunction for Sales {
    type Key = usize;
    type In1 = Lot;
    type In2 = Offer;
    type Out = (usize, usize);

    fn process1(&mut self, lot: Lot, ctx: &mut KeyedContext<usize, Self::Out>) -> Result<()> {
        ctx.register_event_time_timer(lot.expires);
        self.lot.update(ctx, lot);
        Ok(())
    }

    fn process2(&mut self, offer: Offer, ctx: &mut KeyedContext<usize, Self::Out>) -> Result<()> {
        match self.lot.value(ctx) {
            Some(lot) if offer.time > lot.expires => return Ok(()),
            Some(_) => {}
            // The auction may still come, until the watermark has passed the offer.
            None => ctx.register_event_time_timer(offer.time),
        }
        self.offers.add(ctx, offer);
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut KeyedContext<usize, Self::Out>) -> Result<()> {
        match self.lot.value(ctx) {
            Some(lot) if timer.timestamp == lot.expires => {
                self.lot.clear(ctx);
                let offers = self.offers.take(ctx).into_iter();
                let in_time = offers.filter(|offer| (lot.opens..=lot.expires).contains(&offer.time));
                if let Some(price) = in_time.map(|offer| offer.price).max() {
                    ctx.collect((lot.category, price))?;
                }
            }
            Some(_) => {}
            None => self.offers.retain(ctx, |offer| offer.time > timer.timestamp),
        }
        Ok(())
    }
}
