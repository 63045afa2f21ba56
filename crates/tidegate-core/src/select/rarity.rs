//! Finding the odd one out: a value that is rare in a field which mostly holds one of a few.
//!
//! Among 6,000 rows whose `state` is `done` or `queued`, the two that say `stuck` are rare. A name or an id is never
//! rare, because its field has too many values. No word is known here, so this works in any language.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::reading::mix;
use super::tally::Tally;

/// Fields past this many are not followed.
const MOST_FIELDS: usize = 4096;
/// A field with more values than this is a name or a measure, not a state.
const MOST_VALUES: u32 = 32;
/// A field's values are few if each has stood this often, on average.
const USES_PER_VALUE: u32 = 10;
/// A value is rare if it stands at most once in this many.
const RARE_ONE_IN: u32 = 25;
/// The first few uses of a value count as new, so that a line which is read twice still does.
const NEW_USES: u32 = 3;
/// Of a text, only the start tells its kind.
const TELLING_BYTES: usize = 24;

#[derive(Clone, Copy, Default)]
struct Field {
    uses: u32,
    values: u32,
}

impl Field {
    fn has_few_values(self) -> bool {
        self.values <= MOST_VALUES && self.values * USES_PER_VALUE <= self.uses
    }
}

/// How rare a value is. The smaller, the more it stands out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rare {
    field_values: u32,
    uses: u32,
    /// The same for equal values of one field.
    pub kind: u32,
}

impl Rare {
    /// For a field that is itself rare: it is there, or it is not.
    pub(crate) fn present(field: u32, uses: u32) -> Self {
        Self { field_values: 2, uses, kind: field }
    }
}

#[derive(Default)]
pub(crate) struct Rarity {
    fields: HashMap<u32, Field, FixedState>,
    values: Tally,
}

impl Rarity {
    /// Counts a value, and says whether it is new in a field that has few.
    pub(crate) fn add(&mut self, field: u32, value: u32) -> bool {
        if self.fields.len() >= MOST_FIELDS && !self.fields.contains_key(&field) {
            return false;
        }
        let counts = self.fields.entry(field).or_default();
        counts.uses = counts.uses.saturating_add(1);
        if counts.values > MOST_VALUES {
            return false;
        }
        let uses = self.values.add(mix(field, value), 1);
        counts.values += u32::from(uses == 1);
        uses <= NEW_USES && counts.has_few_values()
    }

    /// How often a field has had a value.
    pub(crate) fn uses(&self, field: u32) -> u32 {
        self.fields.get(&field).map_or(0, |field| field.uses)
    }

    pub(crate) fn has_few_values(&self, field: u32) -> bool {
        self.fields.get(&field).is_some_and(|field| field.has_few_values())
    }

    /// Whether the value is rare, by all that was counted.
    pub(crate) fn of(&self, field: u32, value: u32) -> Option<Rare> {
        let counts = self.fields.get(&field).filter(|field| field.has_few_values())?;
        let kind = mix(field, value);
        let uses = self.values.count(kind);
        (uses <= counts.uses / RARE_ONE_IN).then_some(Rare { field_values: counts.values, uses, kind })
    }
}

/// A hash that is equal for values of one kind. Digits count only in a short number, which may be a status.
pub(crate) fn kind_of(value: &[u8]) -> u32 {
    let is_status = value.len() <= 3;
    let telling = value.iter().take(TELLING_BYTES).filter(|byte| is_status || !byte.is_ascii_digit());
    telling.fold(1, |hash, &byte| mix(hash, byte.into()))
}
