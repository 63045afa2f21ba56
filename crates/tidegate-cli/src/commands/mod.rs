//! One module for each subcommand: its arguments, and an `execute` that gives the exit code.

pub mod accounts;
pub mod agent;
pub mod cap;
pub mod gateway;
pub mod hosts;
pub mod limits;
pub mod manual;
pub mod mcp;
pub mod proxy;
pub mod recall;
pub mod report;
pub mod run;
pub mod store;
pub mod tools;

use anyhow::Context as _;

/// The names and values that `--header` and `--header-env` give. No error quotes an argument, which may be a key in the
/// wrong place.
fn headers<'a>(
    given: &'a [impl AsRef<std::ffi::OsStr>],
    in_variables: &'a [String],
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Vec<(&'a str, String)>> {
    let mut headers = Vec::new();
    for header in given {
        let parts = header.as_ref().to_str().and_then(|header| header.split_once(':'));
        let (name, value) = parts.context("--header takes NAME:VALUE, as in 'Authorization: Bearer KEY'")?;
        headers.push((name, value.to_owned()));
    }
    for header in in_variables {
        let (name, holder) = header.split_once(':').context("--header-env takes NAME:VARIABLE")?;
        let value = variable(holder.trim()).filter(|value| !value.is_empty());
        headers.push((
            name,
            value.with_context(|| format!("the variable that --header-env names for {name} is not set"))?,
        ));
    }
    Ok(headers)
}
