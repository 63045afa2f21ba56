//! JSON that is opened one level at a time, so that what we do not touch keeps its bytes and costs no memory.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// An object's members in their order, with keys and values still as JSON text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn of<const N: usize>(members: [(&str, String); N]) -> Self {
        Self(members.into_iter().map(|(key, value)| (quote(key).into(), value.into())).collect())
    }

    /// Of two equal keys the last counts, as it does for the host.
    fn position(&self, key: &str) -> Option<usize> {
        self.0.iter().rposition(|(own, _)| unquote(own).is_some_and(|own| own == key))
    }

    pub fn has(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// A member as it was parsed. One that is null counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        match self.0[self.position(key)?].1 {
            Cow::Borrowed(value) if value != "null" => Some(value),
            _ => None,
        }
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        unquote(self.get(key)?)
    }

    pub fn object(&self, key: &str) -> Option<Self> {
        Self::parse(self.get(key)?)
    }

    pub fn list(&self, key: &str) -> Option<Vec<&'a str>> {
        items(self.get(key)?)
    }

    pub fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
        self.0.iter().filter_map(|(key, value)| Some((unquote(key)?, &**value)))
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn with(mut self, key: &str, json: impl Into<Cow<'a, str>>) -> Self {
        let before = |(own, _): &&(Cow<str>, Cow<str>)| unquote(own).is_none_or(|own| own != key);
        let at = self.0.iter().take_while(before).count();
        self = self.without(key);
        self.0.insert(at, (quote(key).into(), json.into()));
        self
    }

    /// Adds a member at the start, under `key` or, if that is taken, a longer one.
    pub fn led_by(mut self, key: &str, json: String) -> Self {
        let mut key = key.to_owned();
        while self.has(&key) {
            key.push('_');
        }
        self.0.insert(0, (quote(&key).into(), json.into()));
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|(own, _)| unquote(own).is_none_or(|own| own != key));
        self
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (at, (key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{key}:{value}", if at == 0 { "" } else { "," })?;
        }
        f.write_str("}")
    }
}

/// Reads an object, and in the same pass the object under one of its keys.
struct Opening(Option<&'static str>);

impl<'a> Visitor<'a> for Opening {
    type Value = (Object<'a>, Option<Object<'a>>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut outer, mut inner) = (Object::default(), None);
        while let Some(key) = map.next_key::<&RawValue>()? {
            let mut value = "null";
            if self.0.is_some() && unquote(key.get()).as_deref() == self.0 {
                inner = map.next_value()?;
            } else {
                value = map.next_value::<&RawValue>()?.get();
            }
            outer.0.push((key.get().into(), value.into()));
        }
        Ok((outer, inner))
    }
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(deserializer.deserialize_map(Opening(None))?.0)
    }
}

/// A JSON-RPC message.
pub(super) struct Message<'a> {
    /// Its members. An opened `result` stands there as null, so set it before writing them.
    pub members: Object<'a>,
    pub result: Option<Object<'a>>,
}

impl<'a> Message<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        let read = |key| {
            let mut reader = serde_json::Deserializer::from_str(json);
            let (members, result) = reader.deserialize_map(Opening(key))?;
            reader.end().map(|()| Self { members, result })
        };
        read(Some("result")).or_else(|_| read(None))
    }

    pub fn id(&self) -> Option<Id> {
        Id::parse(self.members.get("id")?)
    }

    pub fn method(&self) -> Option<Cow<'a, str>> {
        self.members.text("method")
    }

    pub fn params(&self) -> Object<'a> {
        self.members.object("params").unwrap_or_default()
    }

    pub fn is_response(&self) -> bool {
        !self.members.has("method") && (self.members.has("result") || self.members.has("error"))
    }
}

/// A request's id as JSON text, in one spelling however a peer writes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub String);

impl Id {
    pub fn parse(json: &str) -> Option<Self> {
        let number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        match unquote(json) {
            Some(text) => Some(Self(quote(&text))),
            None => number.then(|| Self(json.strip_suffix(".0").unwrap_or(json).to_owned())),
        }
    }

    /// A response with `body` under `key`, which is `result` or `error`.
    pub fn response(&self, key: &str, body: &Object) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"{key}":{body}}}"#, self.0)
    }

    /// JSON-RPC's internal error, marked as ours.
    pub fn error(&self, problem: &str) -> String {
        let message = quote(&format!("tidegate: {problem}"));
        self.response("error", &Object::of([("code", "-32603".to_owned()), ("message", message)]))
    }
}

pub(super) fn items(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

pub(super) fn list(items: &[impl std::borrow::Borrow<str>]) -> String {
    format!("[{}]", items.join(","))
}

pub(super) fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any string is JSON")
}

/// The text of a JSON string whose syntax has been checked.
///
/// serde_json would copy it twice, and refuse the half of a surrogate pair that a server leaves when it slices
/// a string. That becomes U+FFFD here.
pub(super) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let mut rest = json.strip_prefix('"')?.strip_suffix('"')?;
    let mut text = String::new();
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.reserve(rest.len());
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("\\u") {
            let units = std::iter::from_fn(|| {
                let unit = u16::from_str_radix(rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
                rest = &rest[6..];
                Some(unit)
            });
            let before = text.len();
            text.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
            (text.len() > before).then_some(())?;
            continue;
        }
        text.push(match *rest.as_bytes().get(1)? {
            b'n' => '\n',
            b't' => '\t',
            b'r' => '\r',
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            itself => itself.into(),
        });
        rest = rest.get(2..)?;
    }
    Some(if text.is_empty() { rest.into() } else { (text + rest).into() })
}

/// A value as a host writes it for its model: without padding, and with `é` for `\u00e9`.
pub(super) fn compact(json: &str) -> String {
    let (mut compact, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.bytes().position(|byte| byte == b'"' || byte <= b' ') {
        compact.push_str(&rest[..at]);
        rest = &rest[at..];
        let (mut end, mut coded) = (1, false);
        if rest.starts_with('"') {
            while let Some(next) = memchr::memchr2(b'"', b'\\', &rest.as_bytes()[end..]) {
                end += next + 1;
                if rest.as_bytes()[end - 1] == b'"' {
                    break;
                }
                coded |= rest.as_bytes()[end] == b'u';
                end += 1;
            }
            if coded {
                recode(&rest[..end], &mut compact);
            } else {
                compact.push_str(&rest[..end]);
            }
        }
        rest = &rest[end..];
    }
    compact + rest
}

/// Adds a JSON string with its `\u` escapes written out, but for those that JSON or UTF-8 needs.
fn recode(mut json: &str, to: &mut String) {
    let unit = |json: &str| u16::from_str_radix(json.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(at) = memchr::memchr(b'\\', json.as_bytes()) {
        to.push_str(&json[..at]);
        json = &json[at..];
        let units = [Some(json), json.get(6..)].into_iter().map_while(|json| unit(json?));
        match char::decode_utf16(units).next() {
            Some(Ok(c)) if c >= ' ' && c != '"' && c != '\\' => {
                to.push(c);
                json = &json[6 * c.len_utf16()..];
            }
            _ => {
                to.push_str(&json[..2]);
                json = &json[2..];
            }
        }
    }
    to.push_str(json);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// As Python writes a string.
    fn ascii(text: &str) -> String {
        let coded =
            |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
        quote(text).encode_utf16().map(coded).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn strings_are_read_as_serde_json_writes_them(text in r#"[\\"u0 \n\t\x00-\x1fé語😀/]{0,12}"#) {
            for json in [quote(&text), ascii(&text)] {
                prop_assert_eq!(&unquote(&json).unwrap(), &text);
                prop_assert_eq!(compact(&format!("{{ {json}: [1.50, {json}]\n}}")), format!("{{{0}:[1.50,{0}]}}", quote(&text)));
            }
        }
    }

    #[test]
    fn half_a_surrogate_pair_is_no_error() {
        assert_eq!(unquote(r#""a\ud83d\u0062\ud83d""#).unwrap(), "a\u{fffd}b\u{fffd}");
        assert_eq!(compact(r#""\ud83d\u0062""#), r#""\ud83db""#);
    }

    #[test]
    fn an_edit_keeps_the_other_members_and_leaves_no_twin() {
        let object = Object::parse(r#"{"z": 1e400, "a": 1, "m": [ 1 ], "\u0061": 2}"#).unwrap();
        assert_eq!(object.get("a"), Some("2"));
        assert_eq!(object.with("a", "3").to_string(), r#"{"z":1e400,"a":3,"m":[ 1 ]}"#);
    }
}
