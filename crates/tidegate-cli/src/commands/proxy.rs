//! `tidegate proxy`

use std::ffi::OsString;

use anyhow::Context as _;
use tidegate::{Gate, Scope};
use tidegate_mcp::{Endpoint, ProxyError};

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Proxy {
    /// The address of a server that speaks streamable HTTP, in place of a program
    #[arg(long, conflicts_with = "server")]
    url: Option<String>,
    /// A header for every request to --url; may be repeated
    #[arg(long, value_name = "NAME:VALUE", conflicts_with = "server", allow_hyphen_values = true)]
    header: Vec<OsString>,
    /// The same with the value in a variable, where other users cannot see it
    #[arg(long, value_name = "NAME:VARIABLE", conflicts_with = "server")]
    header_env: Vec<String>,
    /// A limit for one tool, such as get_diff.max_output_tokens=20k; may be repeated
    #[arg(long, value_name = "TOOL.LIMIT=VALUE")]
    tool_limit: Vec<String>,
    /// Tools whose results are never cut; may be repeated
    #[arg(long, value_name = "TOOL,...", value_delimiter = ',')]
    exempt: Vec<String>,
    /// The server's program and its arguments
    #[arg(required_unless_present = "url", trailing_var_arg = true)]
    server: Vec<OsString>,
}

impl Proxy {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let mut settings = context.settings()?;
        for choice in &self.tool_limit {
            let parts = choice.split_once('=').and_then(|(key, value)| Some((key.rsplit_once('.')?, value)));
            let ((tool, name), value) =
                parts.with_context(|| format!("--tool-limit takes TOOL.LIMIT=VALUE, not `{choice}`"))?;
            let scope = if tool.trim() == "recall" {
                Scope::of_table("recall").unwrap_or(Scope::CAP)
            } else {
                Scope::CAP
            };
            (scope | Scope::MEDIA).admit(name.trim(), "a proxied tool").context("--tool-limit")?;
            settings.set_for(tool.trim(), name.trim(), value, "--tool-limit")?;
        }
        let proxy = tidegate_mcp::Proxy::new(Gate::default()).settings(settings);
        let proxy = self.exempt.iter().fold(proxy, |proxy, tool| proxy.exempt(tool.trim()));
        let Some(url) = &self.url else {
            return match proxy.run(&self.server[0], &self.server[1..]) {
                Err(ProxyError::Server(error)) => {
                    output::complain(&error.to_string());
                    Ok(error.exit_code() as u8)
                }
                ending => Ok(ending?),
            };
        };
        proxy.connect(self.endpoint(url)?)?;
        Ok(0)
    }

    fn endpoint(&self, url: &str) -> anyhow::Result<Endpoint> {
        let headers = super::headers(&self.header, &self.header_env, |name| std::env::var(name).ok())?;
        Ok(headers
            .iter()
            .try_fold(Endpoint::new(url)?, |endpoint, (name, value)| endpoint.header(name, value))?)
    }
}
