//! What each conversation's tools produced, and how much of it the model saw.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader};

use tidegate::{Bytes, Home};

use super::Event;
use super::journal::{EXTENSION, Entry, FOLDER, open_plain};

/// The results of one conversation, its sub-agents included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The host's name, a dash, and the host's id for the conversation.
    pub name: String,
    /// Results other than answers of `recall`.
    pub results: u64,
    /// Those of them that were cut.
    pub cut: u64,
    /// What their tools printed.
    pub produced: Bytes,
    /// What the model was given of that, notices included.
    pub shown: Bytes,
    /// Calls of `recall`.
    pub recalls: u64,
    /// What those gave the model.
    pub recalled: Bytes,
}

/// The conversations that have results, the latest first.
pub fn conversations(home: &Home) -> Vec<Counts> {
    let mut all: BTreeMap<String, (u64, Counts)> = BTreeMap::new();
    for file in home.roots().flat_map(|root| fs::read_dir(root.join(FOLDER))).flatten().flatten() {
        let path = file.path();
        let name = path.file_stem().filter(|_| path.extension().is_some_and(|end| end == EXTENSION));
        let (Some(name), Ok(file)) = (name, open_plain(&path, &mut OpenOptions::new())) else { continue };
        let name = name.to_string_lossy().replace(char::is_control, "?");
        for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
            let Some(Entry { at, event: Event::Result(tally), .. }) = Entry::parse(&line) else { continue };
            let (latest, counts) = all.entry(name.clone()).or_default();
            *latest = at.max(*latest);
            if tally.recall {
                counts.recalls += 1;
                counts.recalled += Bytes(tally.shown);
            } else {
                counts.results += 1;
                counts.cut += u64::from(tally.cut);
                counts.produced += Bytes(tally.produced);
                counts.shown += Bytes(tally.shown);
            }
        }
    }
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_by_key(|(_, (latest, _))| std::cmp::Reverse(*latest));
    all.into_iter().map(|(name, (_, counts))| Counts { name, ..counts }).collect()
}
