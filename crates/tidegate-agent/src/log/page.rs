//! A run as one page that needs nothing else. maud escapes every text, and the page's policy forbids scripts.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tidegate::{Amount, Dollars, Tokens};

use super::{Summary, Table};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// The plot's edges, in a drawing of 960 by 340.
const LEFT: f64 = 80.0;
const RIGHT: f64 = 940.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 295.0;

/// What the page of a run shows, whoever made the run's requests.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// The run in one sentence.
    pub headline: String,
    /// The spend after each request.
    pub curve: Vec<(Tokens, Dollars)>,
    /// The run's budget.
    pub budget: Option<Amount>,
    /// The share of that at which the warning comes at the latest, if it is known.
    pub warn_at: Option<f64>,
    /// The cuts, each with the number of requests before it and a caption.
    pub cuts: Vec<(usize, String)>,
    /// The same for warnings and other notices.
    pub notices: Vec<(usize, String)>,
    /// What the legend calls a notice.
    pub notices_are: &'static str,
    /// Those without rows are left out.
    pub tables: Vec<Table>,
    /// Each with its heading, its text, and whether it is unfolded at first.
    pub reports: Vec<(String, String, bool)>,
}

impl Summary {
    /// The page: the spend curve with its warning line, the tables, every cut and every report.
    pub fn html(&self) -> String {
        let cuts = self.results().filter(|(_, result)| result.cut.is_some());
        let ended = self.workers().filter(|worker| worker.status.is_some());
        let caption = |worker: &str, text: &str| format!("Worker {worker}: {text}");
        let page = Page {
            headline: self.headline(),
            curve: self.curve.clone(),
            budget: self.budget(),
            warn_at: Some(self.warn_at),
            cuts: cuts.map(|(worker, result)| (result.at, caption(&worker.name, &result.call))).collect(),
            notices: self.notices.iter().map(|(at, worker, text)| (*at, caption(worker, text))).collect(),
            notices_are: "a warning, a hint, a fold or a check",
            tables: self.tables().into_iter().chain([self.notices(), self.cuts()]).collect(),
            reports: ended
                .map(|worker| {
                    (caption(&worker.name, &worker.reason), worker.report.clone(), worker.depth() == 0)
                })
                .collect(),
        };
        page.html()
    }
}

impl Page {
    /// The whole document.
    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { "tidegate report" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { "Where the tokens went" }
                    p { (self.headline) }
                    (self.chart())
                    @for shown in self.tables.iter().filter(|table| !table.rows.is_empty()) { (table(shown)) }
                    @if !self.reports.is_empty() { h2 { "Reports" } }
                    @for (heading, text, is_open) in &self.reports {
                        details open[*is_open] {
                            summary { (heading) }
                            pre { (text) }
                        }
                    }
                }
            }
        };
        page.into_string()
    }

    fn chart(&self) -> Markup {
        let requests = self.curve.len().max(1);
        // The curve is in the budget's unit, and money is drawn in millionths.
        let in_money = matches!(self.budget, Some(Amount::Usd(_)));
        let millionths = |usd| (f64::from(usd) * 1e6).round() as u64;
        let height = |(tokens, usd): &(Tokens, Dollars)| if in_money { millionths(*usd) } else { tokens.0 };
        let label = |height| {
            if in_money { Dollars::from(height as f64 / 1e6).to_string() } else { Tokens(height).to_string() }
        };
        let budget = self
            .budget
            .map(|budget| height(&(budget.tokens().unwrap_or_default(), budget.usd().unwrap_or_default())));
        let highest = self.curve.last().map(height).max(budget).unwrap_or(0).max(1);
        let x = |request: usize| (LEFT + (RIGHT - LEFT) * request as f64 / requests as f64).round();
        let y = |spent: f64| (BOTTOM - (BOTTOM - TOP) * spent / highest as f64).round();
        let on_curve = |request: usize| {
            y(self.curve.iter().take(request).next_back().map_or(0.0, |spent| height(spent) as f64))
        };
        let points: String =
            (0..=self.curve.len()).map(|at| format!("{},{} ", x(at), on_curve(at))).collect();
        let level = |class: &str, spent: f64, label: String| {
            html! {
                line class=(class) x1=(LEFT) x2=(RIGHT) y1=(y(spent)) y2=(y(spent)) {}
                text class=(class) x=(LEFT + 6.0) y=(y(spent) - 6.0) { (label) }
            }
        };
        html! {
            svg viewBox="0 0 960 340" role="img" aria-label="The spend after each request" {
                @for spent in ticks(highest) {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y(spent as f64)) y2=(y(spent as f64)) {}
                    text x=(LEFT - 8.0) y=(y(spent as f64) + 4.0) text-anchor="end" { (label(spent)) }
                }
                @for request in ticks(requests as u64) {
                    text x=(x(request as usize)) y=(BOTTOM + 18.0) text-anchor="middle" { (request) }
                }
                text x=(LEFT.midpoint(RIGHT)) y=(BOTTOM + 38.0) text-anchor="middle" { "requests" }
                @if let Some(budget) = budget {
                    (level("budget", budget as f64, format!("budget, {}", label(budget))))
                    @if let Some(warn_at) = self.warn_at {
                        @let label = format!("warning at the latest, {:.0}%", warn_at * 100.0);
                        (level("warning", budget as f64 * warn_at, label))
                    }
                }
                polyline points=(points) {}
                @for (at, caption) in &self.notices {
                    circle.notice cx=(x(*at)) cy=(on_curve(*at)) r="8" { title { (caption) } }
                }
                @for (at, caption) in &self.cuts {
                    circle.cut cx=(x(*at)) cy=(on_curve(*at)) r="4" { title { (caption) } }
                }
            }
            p.legend {
                span.cut { "●" } " a result was cut "
                span.notice { "○" } " " (self.notices_are)
            }
        }
    }
}

/// Round numbers from 0 to `highest`.
fn ticks(highest: u64) -> impl Iterator<Item = u64> {
    let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let step = steps.find(|step| highest / step < 8).unwrap_or(highest);
    (0..=highest / step).map(move |tick| tick * step)
}

fn table(table: &Table) -> Markup {
    html! {
        h2 { (table.title) }
        div.scroll {
            table {
                tr { @for (name, number) in &table.columns { th.number[*number] { (name) } } }
                @for row in &table.rows {
                    tr {
                        @for (cell, (_, number)) in row.iter().zip(&table.columns) {
                            td.number[*number] { (cell) }
                        }
                    }
                }
            }
        }
    }
}
