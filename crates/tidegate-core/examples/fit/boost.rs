//! Gradient boosting of decision tables, with a Poisson loss: the model predicts a line's share of the evidence.

use tidegate_core::fit::{START, TABLES, TESTS};

const RATE: f32 = 0.1;
/// Pulls the scores of thinly filled cells toward 0.
const PRIOR: f32 = 1.0;
/// The share of the features that each test is chosen from.
const FEATURE_SHARE: f32 = 0.25;

/// A seeded stream of numbers from 0 to 1, so that a fit can be repeated.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 40) as f32 / (1 << 24) as f32
    }
}

#[derive(Default)]
pub struct Rows {
    pub names: Vec<String>,
    pub columns: Vec<Vec<u8>>,
    pub shares: Vec<f32>,
    pub weights: Vec<f32>,
}

/// The sums of the first and second derivative of the loss.
type Sums = [f32; 2];

fn gain([slope, curve]: Sums) -> f32 {
    slope * slope / (curve + PRIOR)
}

/// The threshold on this column that splits the cells best, and what it gains.
fn best_threshold(column: &[u8], cells: &[u8], cell_count: usize, derivatives: &[Sums]) -> (f32, u8) {
    let mut histogram = vec![[[0.0; 2]; 256]; cell_count];
    for ((&value, &cell), own) in column.iter().zip(cells).zip(derivatives) {
        let sums = &mut histogram[usize::from(cell)][usize::from(value)];
        *sums = [sums[0] + own[0], sums[1] + own[1]];
    }
    let mut gains = [0.0; 256];
    for cell in &histogram {
        let all = cell.iter().fold([0.0; 2], |all, own| [all[0] + own[0], all[1] + own[1]]);
        let mut below = [0.0; 2];
        for (total, own) in gains.iter_mut().zip(cell) {
            below = [below[0] + own[0], below[1] + own[1]];
            *total += gain(below) + gain([all[0] - below[0], all[1] - below[1]]);
        }
    }
    gains.into_iter().zip(0..=255).fold((0.0, 0), |best, own| if own.0 > best.0 { own } else { best })
}

/// The text of the model.
pub fn fit(rows: &Rows) -> String {
    let mut dice = Dice(1);
    let mut model =
        "# Written by examples/fit. docs/selection.md describes the method and credits the data.\n"
            .to_owned();
    let mut sums = vec![START as f32 / 1000.0; rows.shares.len()];
    for _ in 0..TABLES {
        let derive = |((sum, share), weight): ((&f32, &f32), &f32)| {
            let predicted = sum.min(0.0).exp();
            // Far from the optimum the true curvature is tiny, and Newton's step would overshoot.
            [weight * (share - predicted), weight * (predicted + share) / 2.0]
        };
        let derivatives: Vec<Sums> = sums.iter().zip(&rows.shares).zip(&rows.weights).map(derive).collect();
        let (mut cells, mut tests) = (vec![0u8; sums.len()], Vec::new());
        for level in 0..TESTS {
            let offered = (0..rows.columns.len()).filter(|_| dice.roll() < FEATURE_SHARE);
            let splits = offered.map(|feature| {
                (best_threshold(&rows.columns[feature], &cells, 1 << level, &derivatives), feature)
            });
            let ((_, most), feature) = splits.max_by(|a, b| a.0.0.total_cmp(&b.0.0)).unwrap();
            cells
                .iter_mut()
                .zip(&rows.columns[feature])
                .for_each(|(cell, &value)| *cell = *cell << 1 | u8::from(value > most));
            tests.push(format!("{}>{most}", rows.names[feature]));
        }
        let mut totals = vec![[0.0; 2]; 1 << TESTS];
        for (&cell, own) in cells.iter().zip(&derivatives) {
            let total = &mut totals[usize::from(cell)];
            *total = [total[0] + own[0], total[1] + own[1]];
        }
        let scores: Vec<i16> = totals
            .iter()
            .map(|[slope, curve]| (1000.0 * RATE * slope / (curve + PRIOR)).round() as i16)
            .collect();
        sums.iter_mut()
            .zip(&cells)
            .for_each(|(sum, &cell)| *sum += f32::from(scores[usize::from(cell)]) / 1000.0);
        let scores: Vec<String> = scores.iter().map(i16::to_string).collect();
        model += &format!("{}: {}\n", tests.join(" "), scores.join(" "));
    }
    model
}
