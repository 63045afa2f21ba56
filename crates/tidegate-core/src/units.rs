//! Quantities that must not be mixed, and how people write them.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Sums and differences saturate.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            /// The amount as a length in memory.
            pub fn as_usize(self) -> usize {
                usize::try_from(self.0).unwrap_or(usize::MAX)
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
                all.fold(Self(0), Add::add)
            }
        }
    };
}

quantity!(
    /// A number of model tokens.
    Tokens
);
quantity!(
    /// A number of bytes.
    Bytes
);

/// A part of a whole, from 0 to 1. Written as `75%` or `0.75`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Share(pub f64);

impl Share {
    /// Whether `part` is at least this share of `whole`.
    pub fn is_reached(self, part: Tokens, whole: Tokens) -> bool {
        part.0 as f64 >= whole.0 as f64 * self.0
    }
}

/// Displays a number with commas between its thousands.
#[derive(Clone, Copy, Debug)]
pub struct Grouped(pub u64);

impl Grouped {
    /// The number with an English noun that agrees with it.
    ///
    /// ```
    /// # use tidegate_core::Grouped;
    /// assert_eq!([Grouped(1).of("line"), Grouped(1200).of("match")], ["1 line", "1,200 matches"]);
    /// ```
    pub fn of(self, noun: &str) -> String {
        let ending = match self.0 {
            1 => "",
            _ if noun.ends_with("ch") => "es",
            _ => "s",
        };
        format!("{self} {noun}{ending}")
    }
}

impl fmt::Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            small @ ..1000 => f.pad(&small.to_string()),
            large => f.pad(&format!("{},{:03}", Grouped(large / 1000), large % 1000)),
        }
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Grouped(self.0).fmt(f)
    }
}

/// Exact: `256 KiB` where that is the whole truth, else `1,733,120 bytes`.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&in_largest_unit(self.0, &[("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)], "bytes"))
    }
}

fn in_largest_unit(amount: u64, units: &[(&str, u64)], smallest: &str) -> String {
    let fitting = units.iter().find(|(_, size)| amount > 0 && amount.is_multiple_of(*size));
    let (unit, size) = fitting.copied().unwrap_or((smallest, 1));
    format!("{} {unit}", Grouped(amount / size))
}

/// A value that is written in a flag, a variable or the settings file.
pub trait Setting: Sized {
    /// What a valid value looks like, for an error message.
    const FORM: &'static str;
    /// Whether a value may hold a password, so that no error may quote it.
    const IS_SECRET: bool = false;
    /// Reads a value; letter case and surrounding space do not matter.
    fn read(text: &str) -> Option<Self>;
    /// Writes the value so that [`Setting::read`] gives it back.
    fn write(&self) -> String;
}

/// Reads a number and multiplies it by the unit that follows.
fn scaled(text: &str, unit: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (number, name) =
        text.split_at(text.find(|c| !matches!(c, '0'..='9' | '.' | ',')).unwrap_or(text.len()));
    // "1,5" is a decimal in much of the world, so a comma must group thousands.
    let whole = number.split('.').next()?;
    if number.starts_with(',') || whole.split(',').skip(1).any(|group| group.len() != 3) {
        return None;
    }
    Some(number.replace(',', "").parse::<f64>().ok()? * unit(name.trim_start())?)
}

fn whole(amount: f64) -> Option<u64> {
    (amount < 2f64.powi(62) && (amount == 0.0 || amount >= 1.0)).then_some(amount.round() as u64)
}

fn decimal(prefix: &str) -> Option<f64> {
    ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).map(|power| 1000f64.powi(power as i32))
}

impl Setting for Tokens {
    const FORM: &'static str = "a number of tokens, such as 10000 or 638k";

    fn read(text: &str) -> Option<Self> {
        whole(scaled(text, decimal)?).map(Self)
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl Setting for usize {
    const FORM: &'static str = "a whole number";

    fn read(text: &str) -> Option<Self> {
        text.trim().parse().ok()
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl Setting for Bytes {
    const FORM: &'static str = "a size, such as 4096, 256KiB or 1.5GB";

    fn read(text: &str) -> Option<Self> {
        let unit = |name: &str| match name.trim_end_matches("bytes").trim_end_matches('b') {
            "ki" => Some(1024.0),
            "mi" => Some(1024f64.powi(2)),
            "gi" => Some(1024f64.powi(3)),
            "ti" => Some(1024f64.powi(4)),
            prefix => decimal(prefix),
        };
        whole(scaled(text, unit)?).map(Self)
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl Setting for Duration {
    const FORM: &'static str = "a time, such as 100ms, 90s, 30min, 2h or 7d";

    fn read(text: &str) -> Option<Self> {
        let unit = |name: &str| match name {
            "ms" => Some(1.0),
            "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(1e3),
            "m" | "min" | "mins" | "minute" | "minutes" => Some(60e3),
            "h" | "hour" | "hours" => Some(3600e3),
            "d" | "day" | "days" => Some(86400e3),
            _ => None,
        };
        whole(scaled(text, unit)?).map(Self::from_millis)
    }

    fn write(&self) -> String {
        let units = [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000)];
        in_largest_unit(self.as_millis() as u64, &units, "ms")
    }
}

impl Setting for Share {
    const FORM: &'static str = "a share from 0 to 100%, such as 75% or 0.75";

    fn read(text: &str) -> Option<Self> {
        let (number, of) = text.trim().strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
        let share = scaled(number, |unit| unit.is_empty().then_some(1.0))? / of;
        (share <= 1.0).then_some(Self(share))
    }

    fn write(&self) -> String {
        format!("{}%", (self.0 * 1e6).round() / 1e4)
    }
}

impl<T: Setting> Setting for Option<T> {
    const FORM: &'static str = T::FORM;

    fn read(text: &str) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("none") { Some(None) } else { T::read(text).map(Some) }
    }

    fn write(&self) -> String {
        self.as_ref().map_or_else(|| "none".to_owned(), T::write)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(Tokens::read(" 638K "), Some(Tokens(638_000)));
        assert_eq!(Tokens::read("10,000"), Some(Tokens(10_000)));
        assert_eq!(Bytes::read("256 kib"), Some(Bytes(262_144)));
        assert_eq!(Bytes::read("1.5GB"), Some(Bytes(1_500_000_000)));
        assert_eq!(Duration::read("0.5"), Some(Duration::from_millis(500)));
        assert_eq!(Duration::read("7 days"), Some(Duration::from_secs(604_800)));
        assert_eq!(Share::read("75%"), Share::read("0.75"));
    }

    #[test]
    fn senseless_and_ambiguous_values_are_refused() {
        for text in ["", "-1", "1,5k", "ten", "5s", "1e9", "0.2", "99999999999999999999999"] {
            assert_eq!(Tokens::read(text), None, "{text}");
        }
        assert_eq!(Share::read("75"), None);
        assert_eq!(Duration::read("5MiB"), None);
    }
}
