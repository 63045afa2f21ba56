//! A worker once paged through a 542 KB file, spent 638k tokens and died with no change made. This replays that
//! with caps alone, and then with the ledger. It needs no key: the models are scripted.
//!
//! `cargo run -p tidegate-agent --features scripted --example incident`

mod scenario;

use std::error::Error;
use std::sync::Mutex;

use scenario::{BUDGET, TASK};
use tidegate::tools::{Allow, Roots};
use tidegate::{Gate, Limits, Store, Tokens};
use tidegate_agent::scripted::{Request, Scripted, Step};
use tidegate_agent::{Agent, Api};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("A 542 KB file, {BUDGET} tokens, and the task: {TASK}\nThe models are scripted.\n");
    println!("{:<34}{:>9}{:>9}{:>10}{:>9}  report", "", "requests", "spent", "warned at", "changed");

    // The ledger knows of no budget here. The provider stops answering when the tokens are gone.
    let spent = Mutex::new(Tokens(0));
    let until_dry = move |request: &Request| {
        let mut spent = spent.lock().unwrap();
        *spent += request.input;
        if *spent > BUDGET { Step::error(402, "out of tokens") } else { scenario::stubborn(request) }
    };
    play("caps alone, a stubborn pager", None, until_dry).await?;
    play("ledger, a stubborn pager", Some(BUDGET), scenario::stubborn).await?;
    play("ledger, a pager that heeds it", Some(BUDGET), scenario::heedful).await?;
    play("ledger, outline and then symbol", Some(BUDGET), scenario::frugal).await
}

async fn play(
    title: &str,
    budget: Option<Tokens>,
    script: impl Fn(&Request) -> Step + Send + Sync + 'static,
) -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    scenario::write_source(folder.path())?;
    let server = Scripted::serve(script)?;
    let gate =
        Gate::new(Limits { budget, ..Limits::default() }).with_store(Store::at(folder.path().join(".store")));
    let agent = Agent::new(server.model(Api::OpenAiChat)?, gate, Roots::new(folder.path())?);
    let outcome = agent.allow(Allow { write: true, exec: false }).run(TASK).await?;

    let requests = server.requests();
    let warned =
        requests.iter().position(Request::warned).map_or("never".to_owned(), |at| (at + 1).to_string());
    let changed = if scenario::changed(folder.path()) { "yes" } else { "no" };
    let report =
        if outcome.report.starts_with("[tidegate") { "none from the model" } else { &outcome.report };
    println!("{title:<34}{:>9}{:>9}{warned:>10}{changed:>9}  {report}", requests.len(), outcome.tokens_spent);
    Ok(())
}
