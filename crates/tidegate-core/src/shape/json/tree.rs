//! The part of a document that is held.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use super::lexer::Kind;
use crate::shape::Shape;

/// A value of at most this many bytes is shown whole or not at all, since markers inside it would save nothing.
pub(super) const SMALL: u64 = 320;

pub(super) struct Node {
    pub kind: Kind,
    pub key: String,
    /// The start of a string or a scalar. For a record, its line if that can be shown as it is.
    pub text: String,
    /// Those that are held, in order.
    pub children: Vec<Node>,
    /// Its place among all of its parent's items or keys, from 0.
    pub index: u64,
    /// Its true number of items, keys or characters.
    pub total: u64,
    /// About its size as compact JSON.
    pub bytes: u64,
    /// The lines of a record.
    pub lines: RangeInclusive<u64>,
    pub signs: super::signs::Signs,
    /// How far it is from the start of its parent, and from the reader's attention; see [`super::ranking`].
    pub offset: f32,
    pub distance: f32,
    /// For a string too long to hold, its number among those that were analysed as they came.
    pub log: Option<u32>,
    /// The analysis of a string that is held whole, once it has had to be cut.
    pub shape: OnceLock<Box<Shape>>,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            kind: Kind::Array,
            key: String::new(),
            text: String::new(),
            children: Vec::new(),
            index: 0,
            total: 0,
            bytes: 0,
            lines: 0..=0,
            signs: Default::default(),
            offset: 0.0,
            distance: 0.0,
            log: None,
            shape: OnceLock::new(),
        }
    }
}

impl Node {
    pub(super) fn is_container(&self) -> bool {
        matches!(self.kind, Kind::Array | Kind::Object)
    }

    /// The memory that it takes without its children.
    pub(super) fn own_size(&self) -> usize {
        size_of::<Self>() + self.key.capacity() + self.text.capacity()
    }

    /// Calls `each` with it and all that it holds, in the order of the document.
    pub(super) fn visit(&mut self, each: &mut impl FnMut(&mut Self)) {
        each(self);
        self.children.iter_mut().for_each(|child| child.visit(each));
    }
}
