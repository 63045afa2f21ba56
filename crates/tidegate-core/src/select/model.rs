//! The scorer: a sum of small decision tables over the named features. `model.txt` holds them, and
//! `examples/fit` writes that file.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use super::features::Columns;

pub(crate) static FITTED: LazyLock<Model> =
    LazyLock::new(|| include_str!("model.txt").parse().expect("the fitted model is well formed"));

/// A table asks whether each of a few features is over a threshold. The answers, as bits, pick a score.
pub struct Table {
    /// The features and their thresholds, most significant bit first.
    pub tests: Vec<(String, u8)>,
    /// In thousandths.
    pub scores: Vec<i16>,
}

/// The sum of its tables' scores is the logarithm of the share of a failure's evidence that a line holds.
#[derive(Default)]
pub struct Model(pub Vec<Table>);

/// A line of a model's file is no table.
#[derive(Debug, thiserror::Error)]
#[error("bad table: {0}")]
pub struct BadTable(String);

impl FromStr for Model {
    type Err = BadTable;

    fn from_str(text: &str) -> Result<Self, BadTable> {
        let table = |line: &str| {
            let (tests, scores) = line.split_once(':')?;
            let test = |test: &str| {
                test.split_once('>').and_then(|(name, most)| Some((name.to_owned(), most.parse().ok()?)))
            };
            let tests: Vec<_> = tests.split_ascii_whitespace().map(test).collect::<Option<_>>()?;
            let scores: Vec<_> =
                scores.split_ascii_whitespace().map(|score| score.parse().ok()).collect::<Option<_>>()?;
            (tests.len() <= 8 && scores.len() == 1 << tests.len()).then_some(Table { tests, scores })
        };
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        lines
            .map(|line| table(line).ok_or_else(|| BadTable(line.to_owned())))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|table| {
            let tests: Vec<_> = table.tests.iter().map(|(name, most)| format!("{name}>{most}")).collect();
            let scores: Vec<_> = table.scores.iter().map(i16::to_string).collect();
            writeln!(f, "{}: {}", tests.join(" "), scores.join(" "))
        })
    }
}

impl Model {
    /// The worth of each entry.
    pub fn values(&self, columns: &Columns) -> Vec<f32> {
        let len = columns[0].1.len();
        let by_name: std::collections::HashMap<&str, &[u8]> =
            columns.iter().map(|(name, values)| (&**name, &**values)).collect();
        let (mut sums, mut picks) = (vec![0i32; len], vec![0u8; len]);
        for table in &self.0 {
            picks.fill(0);
            // Column by column, which the compiler vectorises.
            for (name, most) in &table.tests {
                picks
                    .iter_mut()
                    .zip(by_name[&**name])
                    .for_each(|(pick, value)| *pick = *pick << 1 | u8::from(value > most));
            }
            let mut scores = [0; 256];
            scores[..table.scores.len()].copy_from_slice(&table.scores);
            sums.iter_mut().zip(&picks).for_each(|(sum, &pick)| *sum += i32::from(scores[usize::from(pick)]));
        }
        sums.into_iter().map(|sum| (sum as f32 / 1000.0).min(0.0).exp()).collect()
    }
}
