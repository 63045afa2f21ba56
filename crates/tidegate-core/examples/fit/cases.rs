//! Labelled logs: a folder with `cases.jsonl` and the gzipped logs that it names.

use std::io::Read;
use std::path::Path;

use tidegate_core::fit::Sample;
use tidegate_core::{Limits, Room, Tokenizer, Tokens, clean};

#[derive(serde::Deserialize)]
struct Row {
    id: String,
    file: String,
    /// Without one, the id's first word.
    group: Option<String>,
    exit_code: i32,
    #[serde(default, alias = "needed")]
    evidence: Vec<String>,
    /// In a set of several kinds, only the `failing` ones count.
    kind: Option<String>,
}

pub struct Case {
    pub id: String,
    pub set: usize,
    /// Logs of one repository or one tool.
    pub group: String,
    pub sample: Sample,
    /// The size of the whole log.
    tokens: Tokens,
    evidence: Vec<String>,
}

/// Labels are compared without colour codes, also those spelled `^[`, and without regard to spacing.
fn squeeze(text: &str) -> String {
    clean(text.replace("^[", "\x1b").as_bytes()).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn load(folder: &Path, set: usize) -> Vec<Case> {
    let index =
        std::fs::read_to_string(folder.join("cases.jsonl")).expect("a set is a folder with cases.jsonl");
    let case = |row: Row| {
        let mut log = Vec::new();
        flate2::read::GzDecoder::new(std::fs::File::open(folder.join(&row.file)).unwrap())
            .read_to_end(&mut log)
            .unwrap();
        let (sample, evidence) = (
            Sample::new(&log, row.exit_code, &Limits::default()),
            row.evidence.iter().map(|line| squeeze(line)).collect(),
        );
        let group = row.group.unwrap_or_else(|| row.id.split('-').next().unwrap_or_default().to_owned());
        Case { id: row.id, set, group, sample, tokens: Tokenizer::O200k.count(&clean(&log)), evidence }
    };
    let rows = index.lines().map(|line| serde_json::from_str::<Row>(line).unwrap());
    rows.filter(|row| row.kind.as_deref().is_none_or(|kind| kind == "failing")).map(case).collect()
}

impl Case {
    /// The share of the evidence that each entry holds. A label that stands in many places is split among
    /// them, with half for the first.
    pub fn shares(&self) -> Vec<f32> {
        let texts: Vec<String> = self.sample.texts().map(squeeze).collect();
        let mut shares = vec![0.0; texts.len()];
        for label in &self.evidence {
            let finder = memchr::memmem::Finder::new(label);
            let mut places: Vec<usize> =
                (0..texts.len()).filter(|&at| finder.find(texts[at].as_bytes()).is_some()).collect();
            if label.len() < 12 && places.iter().any(|&at| texts[at] == *label) {
                places.retain(|&at| texts[at] == *label);
            }
            if places.is_empty() {
                // A long line is held in segments.
                places = (0..texts.len())
                    .filter(|&at| texts[at].len() > 100 && label.contains(&texts[at]))
                    .collect();
            }
            let half = 0.5 / self.evidence.len() as f32;
            places.iter().for_each(|&at| shares[at] += half / places.len() as f32);
            places.iter().take(1).for_each(|&at| shares[at] += half);
        }
        shares
    }

    /// How the result in `room` does. None if the log fits anyway.
    pub fn score(&self, room: &Room) -> Option<Score<'_>> {
        let result = (self.tokens > room.tokens).then(|| self.sample.result(room))?;
        let shown = squeeze(&result);
        let missed: Vec<_> = self.evidence.iter().filter(|label| !shown.contains(*label)).collect();
        let (share_missed, tokens) =
            (missed.len() as f64 / self.evidence.len() as f64, room.tokenizer.count(&result));
        Some(Score { id: &self.id, missed, share_missed, tokens })
    }
}

pub struct Score<'a> {
    pub id: &'a str,
    pub missed: Vec<&'a String>,
    pub share_missed: f64,
    pub tokens: Tokens,
}
