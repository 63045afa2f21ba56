//! JSON that is opened only as far as needed, so that what we do not touch keeps its bytes and costs no memory.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

pub use tidegate_core::json::{compact, quote, scrub, unquote};

/// The blocks of a result that are opened along with it. More could take more memory than their text.
const OPENED_BLOCKS: usize = 64;

/// A value, opened or not.
#[derive(Clone, Debug)]
pub enum Json<'a> {
    Parsed(&'a str),
    Written(String),
    Object(Object<'a>),
    List(Arc<Vec<Json<'a>>>),
}

impl<'a> Json<'a> {
    /// Its text as it was parsed, if it has not been opened.
    pub fn parsed(&self) -> Option<&'a str> {
        if let Self::Parsed(json) = self { Some(json) } else { None }
    }

    pub fn object(&self) -> Option<Object<'a>> {
        if let Self::Object(object) = self { Some(object.clone()) } else { Object::parse(self.parsed()?) }
    }

    pub fn list(&self) -> Option<Arc<Vec<Self>>> {
        let Self::List(list) = self else {
            return Some(Arc::new(items(self.parsed()?)?.into_iter().map(Self::Parsed).collect()));
        };
        Some(list.clone())
    }

    pub fn written(&self) -> Cow<'a, str> {
        self.parsed().map_or_else(|| self.to_string().into(), Cow::Borrowed)
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parsed(json) => f.write_str(json),
            Self::Written(json) => f.write_str(json),
            Self::Object(object) => object.fmt(f),
            Self::List(items) => f.write_str(&list(&items.iter().map(Self::written).collect::<Vec<_>>())),
        }
    }
}

/// An object's members in their order. A key is held as its text and as its JSON.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Cow<'a, str>, Json<'a>)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        Open::Flat.read(json).ok()
    }

    pub fn of<const N: usize>(members: [(&str, String); N]) -> Self {
        members.into_iter().fold(Self::default(), |object, (key, json)| object.with(key, json))
    }

    /// Of two equal keys the last counts, as it does for the host.
    pub fn member(&self, key: &str) -> Option<&Json<'a>> {
        self.0.iter().rfind(|(own, ..)| own == key).map(|(.., value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.member(key).is_some()
    }

    /// A member as it was parsed. One that is null counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.member(key)?.parsed().filter(|json| *json != "null")
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        unquote(self.get(key)?)
    }

    pub fn object(&self, key: &str) -> Option<Self> {
        self.member(key)?.object()
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &Json<'a>)> {
        self.0.iter().map(|(key, _, value)| (&**key, value))
    }

    fn inserted(mut self, at: usize, key: &str, json: String) -> Self {
        self.0.insert(at, (key.to_owned().into(), quote(key).into(), Json::Written(json)));
        self
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn with(self, key: &str, json: impl Into<String>) -> Self {
        let at = self.members().take_while(|(own, _)| *own != key).count();
        self.without(key).inserted(at, key, json.into())
    }

    /// Adds a member at the start, under `key` or, if that is taken, a longer one.
    pub fn led_by(self, key: &str, json: String) -> Self {
        let mut key = key.to_owned();
        while self.has(&key) {
            key.push('_');
        }
        self.inserted(0, &key, json)
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|(own, ..)| own != key);
        self
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (at, (_, key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{key}:{value}", if at == 0 { "" } else { "," })?;
        }
        f.write_str("}")
    }
}

/// What is being read. The way from a message to its blocks is opened in one pass, as a pass over a large
/// result takes milliseconds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Open {
    Message,
    Result,
    Blocks,
    Flat,
}

impl Open {
    pub fn read(self, json: &str) -> serde_json::Result<Object<'_>> {
        let mut reader = serde_json::Deserializer::from_str(json);
        let Json::Object(object) = self.deserialize(&mut reader)? else {
            unreachable!("a map was asked for")
        };
        reader.end().map(|()| object)
    }
}

impl<'a> DeserializeSeed<'a> for Open {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, reader: D) -> Result<Json<'a>, D::Error> {
        if self == Self::Blocks { reader.deserialize_seq(self) } else { reader.deserialize_map(self) }
    }
}

impl<'a> Visitor<'a> for Open {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Blocks { "a list" } else { "an object" })
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Json<'a>, A::Error> {
        let mut members = Vec::new();
        while let Some(json) = map.next_key::<&RawValue>()?.map(RawValue::get) {
            let key = unquote(json).unwrap_or_default();
            let value = match (self, &*key) {
                (Self::Message, "result") => map.next_value_seed(Self::Result)?,
                (Self::Result, "content" | "contents") => map.next_value_seed(Self::Blocks)?,
                _ => Json::Parsed(map.next_value::<&RawValue>()?.get()),
            };
            members.push((key, json.into(), value));
        }
        Ok(Json::Object(Object(members)))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Json<'a>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = match items.len() {
            ..OPENED_BLOCKS => list.next_element_seed(Self::Flat)?,
            _ => list.next_element::<&RawValue>()?.map(|item| Json::Parsed(item.get())),
        } {
            items.push(item);
        }
        Ok(Json::List(Arc::new(items)))
    }
}

pub fn items(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

pub fn list(items: &[impl std::borrow::Borrow<str>]) -> String {
    format!("[{}]", items.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_other_members_and_leaves_no_twin() {
        let object = Object::parse(r#"{"z": 1e400, "a": 1, "m": [ 1 ], "\u0061": 2}"#).unwrap();
        assert_eq!(object.get("a"), Some("2"));
        assert_eq!(object.with("a", "3").to_string(), r#"{"z":1e400,"a":3,"m":[ 1 ]}"#);
    }
}
