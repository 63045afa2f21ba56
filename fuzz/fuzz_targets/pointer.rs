//! The JSON pointer finds what serde_json finds, in pieces of any size.

#![no_main]

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use tidegate_core::Pointer;

/// Looks for a key that stands twice in one object, where RFC 6901 leaves the answer open.
struct Twins<'a>(&'a Cell<bool>);

impl Twins<'_> {
    fn search(&self, json: &str) {
        let _ = serde_json::Deserializer::from_str(json).deserialize_map(Twins(self.0));
        let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
        items.iter().for_each(|item| self.search(item.get()));
    }
}

impl<'de> Visitor<'de> for Twins<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            self.0.set(self.0.get() | !keys.insert(key));
            self.search(value.get());
        }
        Ok(())
    }
}

fn find(pointer: &str, json: &str, piece: usize) -> Option<String> {
    let (mut finder, mut part, mut rest) = (Pointer::new(pointer).ok()?, String::new(), json);
    while !rest.is_empty() {
        let (now, later) = rest.split_at(rest.ceil_char_boundary(piece));
        part += finder.feed(now);
        rest = later;
    }
    let place = finder.finish().ok()?;
    assert_eq!(part, json[place.start as usize..place.end as usize]);
    Some(part)
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((pointer, json)) = input.split_once('\n') else { return };
    let found = find(pointer, json, json.len());
    assert_eq!(found, find(pointer, json, 1));

    let Ok(document @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(json) else { return };
    let twins = Cell::new(false);
    Twins(&twins).search(json);
    if !twins.get() && json.matches(['[', '{']).count() < 64 {
        let found = found.map(|part| serde_json::from_str::<Value>(&part).unwrap());
        assert_eq!(found.as_ref(), document.pointer(pointer));
    }
});
