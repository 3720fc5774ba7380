//! A key or a record as text, for people who look for a fault.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Serialize;

use super::{AsJson, read_one, write_stored};

type Describer = Box<dyn Fn(&dyn Any) -> Option<String> + Send>;

static DESCRIBERS: Mutex<BTreeMap<TypeId, Describer>> = Mutex::new(BTreeMap::new());

/// Says how to show a type that serializes as packed bytes.
pub fn describe_as<T: 'static>(describe: fn(&T) -> String) {
    DESCRIBERS.lock().insert(TypeId::of::<T>(), Box::new(move |value| value.downcast_ref().map(describe)));
}

/// The value as JSON, cut to `most_chars`. It is `None` for one that says nothing, or cannot be serialized.
pub(crate) fn describe<T: Serialize + 'static>(value: &T, most_chars: usize) -> Option<String> {
    let own = DESCRIBERS.lock().get(&TypeId::of::<T>()).and_then(|describe| describe(value));
    let as_json = || {
        let mut bytes = Vec::new();
        write_stored(value, &mut bytes)?;
        Ok(read_one::<AsJson>(&bytes)?.0.to_string())
    };
    let text = own.or_else(|| crate::panic::catch_quietly(as_json).ok());
    text.filter(|text| !text.is_empty() && size_of::<T>() > 0).map(|text| cut(text, most_chars))
}

/// The start of a text, with a mark if there was more.
pub(crate) fn cut(mut text: String, most_chars: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(most_chars) {
        text.replace_range(end.., "…");
    }
    text
}
