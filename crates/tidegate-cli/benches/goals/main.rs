//! The speed and memory goals, each measured beside its floor in one run.
//!
//! `cargo bench -p tidegate-cli` runs them all; `cargo bench -p tidegate-cli -- NAME...` runs some.

mod accounts;
mod bench;
mod floods;
mod gate;
mod gateway;
mod hosts;
mod inputs;
mod peers;
mod proxy;
mod python;
mod store;
mod tools;
mod workers;

use bench::Bench;

type Group = (&'static str, fn(&Bench));

const GROUPS: &[Group] = &[
    ("start", gate::start),
    ("gigabyte", gate::gigabyte),
    ("anything", gate::anything),
    ("doors", floods::doors),
    ("drips", floods::drips),
    ("recall", store::recall),
    ("full-store", store::full),
    ("shared-store", store::shared),
    ("sizes", peers::sizes),
    ("peers", peers::compare),
    ("mcp", tools::mcp),
    ("search", tools::search),
    ("read", tools::read),
    ("proxy", proxy::calls),
    ("proxy-memory", proxy::memory),
    ("gateway", gateway::own),
    ("gateway-peers", gateway::peers),
    ("shim", hosts::shim),
    ("turn", workers::turn),
    ("resume", workers::resume),
    ("children", workers::children),
    ("reservations", accounts::reservations),
    ("python", python::cap),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = chosen.iter().find(|name| GROUPS.iter().all(|(known, _)| known != name)) {
        let known: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
        panic!("no benchmark is named {unknown}; there are: {}", known.join(", "));
    }
    for (name, group) in
        GROUPS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|c| c == name))
    {
        println!("\n## {name}");
        group(&Bench::new());
    }
}
