//! The `mcpServers` JSON that hosts share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::{Endpoint, ProxyError};

/// A list of servers is unusable. No variant holds the value of a header or a variable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// It is not JSON.
    #[error("it is not JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// It has no servers where they belong.
    #[error(r#"it must be like {{"mcpServers": {{"NAME": {{"command": "PROGRAM"}}}}}}"#)]
    NoServers,
    /// A server's entry has the wrong form.
    #[error(
        "the server `{server}` needs a `command` or a `url`; `args` is a list, and `env` and `headers` map names to text"
    )]
    Form {
        /// The server.
        server: String,
    },
    /// A server speaks neither stdio nor streamable HTTP.
    #[error("the server `{server}` has the type `{kind}`; only stdio and (streamable) http are spoken")]
    Transport {
        /// The server.
        server: String,
        /// Its type.
        kind: String,
    },
    /// An entry uses a variable that is not set.
    #[error("the server `{server}` uses the variable {variable}, which is not set")]
    Unset {
        /// The server.
        server: String,
        /// The variable.
        variable: String,
    },
    /// A URL or a header is unusable.
    #[error("the server `{server}`: {cause}")]
    Endpoint {
        /// The server.
        server: String,
        /// What is wrong.
        cause: ProxyError,
    },
}

/// MCP servers by name.
#[derive(Clone, Default)]
pub struct Servers(pub(super) BTreeMap<String, Server>);

#[derive(Clone)]
pub(super) enum Server {
    Program { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: Option<PathBuf> },
    Remote { endpoint: Endpoint, headers: BTreeMap<String, String> },
}

/// Hosts add fields of their own, which are ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<Value>,
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Value>,
    disabled: bool,
    enabled: Option<bool>,
}

impl Servers {
    /// Adds the servers in `json`, in place of any of the same names. `${NAME}` and `${NAME:-DEFAULT}` in their texts are
    /// filled in from `variable`.
    pub fn add(&mut self, json: &str, variable: impl Fn(&str) -> Option<String>) -> Result<(), ConfigError> {
        let all: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        let entries = ["mcpServers", "servers"].into_iter().find_map(|key| all[key].as_object());
        for (name, entry) in entries.ok_or(ConfigError::NoServers)? {
            let reader = Reader { server: name, variable: &variable };
            let entry = Entry::deserialize(entry).map_err(|_| reader.malformed())?;
            if entry.disabled || entry.enabled == Some(false) {
                self.0.remove(name);
            } else {
                self.0.insert(name.clone(), reader.server(entry)?);
            }
        }
        Ok(())
    }

    /// The values of the headers and variables whose names say that they are credentials.
    pub fn secrets(&self) -> Vec<String> {
        let named = self.0.values().flat_map(|server| {
            let (Server::Program { env: named, .. } | Server::Remote { headers: named, .. }) = server;
            named
        });
        named
            .filter_map(|(name, value)| tidegate_protocols::credential_in(name, value))
            .map(str::to_owned)
            .collect()
    }
}

struct Reader<'a> {
    server: &'a str,
    variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Reader<'_> {
    fn server(&self, entry: Entry) -> Result<Server, ConfigError> {
        let server = self.server.to_owned();
        let is_spoken =
            |kind: &String| kind.eq_ignore_ascii_case("stdio") || kind.to_ascii_lowercase().ends_with("http");
        if let Some(kind) = entry.kind.filter(|kind| !is_spoken(kind)) {
            return Err(ConfigError::Transport { server, kind });
        }
        let texts = |map: BTreeMap<String, Value>| -> Result<BTreeMap<_, _>, ConfigError> {
            map.into_iter().map(|(name, value)| Ok((name, self.text(&value)?))).collect()
        };
        match (entry.command, entry.url) {
            (Some(command), None) => Ok(Server::Program {
                command: self.expand(&command)?,
                args: entry.args.iter().map(|word| self.text(word)).collect::<Result<_, _>>()?,
                env: texts(entry.env)?,
                cwd: entry.cwd.map(|cwd| self.expand(&cwd)).transpose()?.map(PathBuf::from),
            }),
            (None, Some(url)) => {
                let headers = texts(entry.headers)?;
                let endpoint = Endpoint::new(&self.expand(&url)?).and_then(|endpoint| {
                    headers.iter().try_fold(endpoint, |endpoint, (name, value)| endpoint.header(name, value))
                });
                Ok(Server::Remote {
                    endpoint: endpoint.map_err(|cause| ConfigError::Endpoint { server, cause })?,
                    headers,
                })
            }
            _ => Err(self.malformed()),
        }
    }

    fn malformed(&self) -> ConfigError {
        ConfigError::Form { server: self.server.to_owned() }
    }

    /// People write a port as a number.
    fn text(&self, value: &Value) -> Result<String, ConfigError> {
        match value {
            Value::String(text) => self.expand(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(self.malformed()),
        }
    }

    fn expand(&self, mut text: &str) -> Result<String, ConfigError> {
        let mut expanded = String::new();
        while let Some((before, (inner, after))) =
            text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        {
            let (name, default) =
                inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
            let name = name.trim_start_matches("env:");
            let value = (self.variable)(name).filter(|value| !value.is_empty() || default.is_none());
            let unset = || ConfigError::Unset { server: self.server.to_owned(), variable: name.to_owned() };
            expanded.extend([before, value.as_deref().or(default).ok_or_else(unset)?]);
            text = after;
        }
        Ok(expanded + text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entry: &str) -> Result<Servers, String> {
        let (mut servers, json) =
            (Servers::default(), format!("\u{feff}{{\"mcpServers\":\r\n{{\"a\": {entry}}}}}"));
        let variable = |name: &str| (name == "SET").then(|| "made-up-token-1".to_owned());
        servers.add(&json, variable).map(|()| servers).map_err(|error| error.to_string())
    }

    #[test]
    fn variables_are_filled_in_and_credentials_are_known() {
        let servers = read(
            r#"{"command": "x", "args": ["${NO:-a}$b", 80], "env": {"DB_TOKEN": "${SET}", "DB": "my-database-1"}}"#,
        );
        let servers = servers.unwrap();
        assert!(matches!(&servers.0["a"], Server::Program { args, .. } if args == &["a$b", "80"]));
        assert_eq!(servers.secrets(), ["made-up-token-1"]);
        let remote = read(
            r#"{"type": "http", "url": "http://127.0.0.1:9", "headers": {"Authorization": "Bearer ${env:SET}"}}"#,
        );
        assert_eq!(remote.unwrap().secrets(), ["made-up-token-1"]);
        assert!(read(r#"{"command": "x", "disabled": true}"#).unwrap().0.is_empty());
    }

    #[test]
    fn an_entry_that_cannot_work_is_refused_with_its_cause() {
        for (entry, cause) in [
            (r#"{"command": "${NO}"}"#, "the variable NO"),
            (r#"{"type": "sse", "url": "http://127.0.0.1:9"}"#, "the type `sse`"),
            (r#"{"command": "x", "args": "made-up-token-1"}"#, "`args` is a list"),
            (r#"{"url": "127.0.0.1"}"#, "must be like https://"),
            ("{},", "not JSON"),
        ] {
            let error = read(entry).err().unwrap();
            assert!(error.contains(cause) && !error.contains("made-up"), "{error}");
        }
    }
}
