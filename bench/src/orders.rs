//! The orders that the jobs read from Kafka, and the totals that they write. `flink/Orders.java` defines the same for Flink.

use serde::{Deserialize, Serialize};

use crate::{Tally, noise};

/// Where the broker listens.
pub const SERVERS: &str = "127.0.0.1:9092";
/// The keys of the windows.
const CUSTOMERS: u64 = 10_000;
const COUNTRIES: [&str; 5] = ["Germany", "India", "Brazil", "Japan", "Kenya"];
const VOCABULARY: u64 = 5000;

/// As JSON it takes about 1,000 bytes. The jobs parse every field.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    id: u64,
    customer: u64,
    /// Its event time.
    pub placed: i64,
    email: String,
    is_gift: bool,
    address: Address,
    items: Vec<Item>,
    note: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Address {
    street: String,
    city: String,
    postcode: u32,
    country: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    product: u64,
    title: String,
    quantity: u64,
    cents: u64,
}

/// Of one customer's orders in one window.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Total {
    /// The key.
    pub customer: u64,
    orders: u64,
    cents: u64,
    /// When the last of them was placed.
    pub latest: i64,
}

impl Order {
    /// The same number gives the same order.
    pub fn new(id: u64, placed: i64) -> Self {
        let mut random = fastrand::Rng::with_seed(noise(id, 0));
        let item = |_| Item {
            product: random.u64(..100_000),
            title: words(5, &mut random),
            quantity: random.u64(1..5),
            cents: random.u64(100..20_000),
        };
        let (items, customer) = ((0..3).map(item).collect(), random.u64(..CUSTOMERS));
        let address = Address {
            street: words(3, &mut random),
            city: words(1, &mut random),
            postcode: random.u32(10_000..100_000),
            country: COUNTRIES[random.usize(..COUNTRIES.len())].to_owned(),
        };
        let (email, is_gift) = (format!("customer-{customer}@example.com"), random.bool());
        Self { id, customer, placed, email, is_gift, address, items, note: words(68, &mut random) }
    }

    /// That of a window with this order alone.
    pub fn total(&self) -> Total {
        let cents = self.items.iter().map(|item| item.quantity * item.cents).sum();
        Total { customer: self.customer, orders: 1, cents, latest: self.placed }
    }
}

impl Total {
    /// Adds other orders of the same customer.
    pub fn add(&mut self, other: Self) {
        self.orders += other.orders;
        self.cents += other.cents;
        self.latest = self.latest.max(other.latest);
    }

    /// Counts it as a result.
    pub fn count_in(self, tally: &mut Tally) {
        tally.add(self.customer, self.orders * self.cents + self.latest.cast_unsigned());
    }
}

/// Text that compresses about as prose does.
fn words(count: usize, random: &mut fastrand::Rng) -> String {
    let mut text = String::new();
    for _ in 0..count {
        let letters = noise(random.u64(..VOCABULARY), 1).to_le_bytes();
        text.extend(letters[..4 + usize::from(letters[7] % 5)].iter().map(|it| char::from(b'a' + it % 26)));
        text.push(' ');
    }
    text.pop();
    text
}
