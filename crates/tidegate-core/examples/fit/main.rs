//! Fits the line scorer to labelled logs. docs/selection.md has the method.
//!
//! `fit write SET... > src/select/model.txt` fits on everything.
//! `fit check SET...` scores each group with a model that never saw it; `fit misses SET...` also lists misses.

mod boost;
mod cases;

use std::collections::BTreeMap;
use std::path::Path;

use boost::{Dice, Rows};
use cases::{Case, Score};
use tidegate_core::fit::Model;
use tidegate_core::{Limits, Room, Tokens};

const FOLDS: usize = 5;
const CAPS: [u64; 2] = [2000, 10_000];

/// The rows of the cases that `used` accepts. Most dull lines are left out, and the rest weigh more.
fn rows(cases: &[Case], shares: &[Vec<f32>], used: impl Fn(&Case) -> bool) -> Rows {
    let (mut rows, mut dice) = (Rows::default(), Dice(2));
    for (case, shares) in cases.iter().zip(shares).filter(|(case, _)| used(case)) {
        // A repository with twenty logs of one failure must not count twenty times, nor a large set drown a small one.
        let count = |same: &dyn Fn(&Case) -> bool| cases.iter().filter(|other| same(other)).count() as f32;
        let weight = 10.0
            / count(&|other| other.group == case.group).sqrt()
            / count(&|other| other.set == case.set).powf(0.3);
        let features = case.sample.features();
        let column = |name: &str| &features.iter().find(|(own, _)| own == name).unwrap().1;
        let (since, until, to_end) =
            (column("since_new_failure"), column("until_new_failure"), column("pieces_to_end"));
        let near =
            |at: usize| column("heading")[at] >= 4 || since[at] < 12 || until[at] < 7 || to_end[at] < 17;
        let kept_share = |at: usize| {
            if shares[at] > 0.0 { 1.0 } else { (weight * if near(at) { 0.5 } else { 0.04 }).min(1.0) }
        };
        let kept: Vec<usize> = (0..shares.len()).filter(|&at| dice.roll() < kept_share(at)).collect();
        rows.shares.extend(kept.iter().map(|&at| shares[at]));
        rows.weights.extend(kept.iter().map(|&at| weight / kept_share(at)));
        rows.columns.resize(features.len(), Vec::new());
        rows.columns
            .iter_mut()
            .zip(&features)
            .for_each(|(all, (_, own))| all.extend(kept.iter().map(|&at| own[at])));
        rows.names = features.into_iter().map(|(name, _)| name).collect();
    }
    rows
}

fn check(mut cases: Vec<Case>, shares: &[Vec<f32>], sets: &[String], list_misses: bool) {
    let groups: BTreeMap<_, _> = cases.iter().map(|case| ((case.set, case.group.clone()), 0)).collect();
    let folds: BTreeMap<_, _> = groups.into_keys().zip((0..FOLDS).cycle()).collect();
    let fold_of = |case: &Case| folds[&(case.set, case.group.clone())];
    for fold in 0..FOLDS {
        let model = Model::read(&boost::fit(&rows(&cases, shares, |case| fold_of(case) != fold)));
        cases.iter_mut().filter(|case| fold_of(case) == fold).for_each(|case| case.sample.score_with(&model));
    }
    for cap in CAPS {
        let room = Room { tokens: Tokens(cap), ..Room::of(&Limits::default()) };
        for (set, name) in sets.iter().enumerate() {
            let scores: Vec<_> =
                cases.iter().filter(|case| case.set == set).filter_map(|case| case.score(&room)).collect();
            for score in scores.iter().filter(|score| list_misses && score.share_missed > 0.0) {
                println!(
                    "  {} {:.2} in {} tokens: {:.100}",
                    score.id, score.share_missed, score.tokens, score.missed[0]
                );
            }
            let mean = |of: fn(&Score) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
            let (recall, tokens) =
                (100.0 - 100.0 * mean(|score| score.share_missed), mean(|score| score.tokens.0 as f64));
            println!("cap {cap}, {name}: {recall:.1}% in {tokens:.0} tokens, {} cases", scores.len());
        }
    }
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some((mode @ ("write" | "check" | "misses"), sets @ [_, ..])) =
        args.split_first().map(|(mode, sets)| (mode.as_str(), sets))
    else {
        eprintln!("usage: fit write|check|misses SET...");
        std::process::exit(2);
    };
    let cases: Vec<Case> =
        sets.iter().enumerate().flat_map(|(set, folder)| cases::load(Path::new(folder), set)).collect();
    let shares: Vec<_> = cases.iter().map(Case::shares).collect();
    if mode != "write" {
        return check(cases, &shares, sets, mode == "misses");
    }
    print!("{}", boost::fit(&rows(&cases, &shares, |_| true)));
}
