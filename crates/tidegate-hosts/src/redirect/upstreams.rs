//! Where a request goes that has reached the gateway.

use std::sync::Arc;

/// Tells for each request of a wrapped command where it would have gone without the gateway.
#[derive(Clone, Default)]
pub struct Upstreams {
    pub(super) routes: Vec<Route>,
    /// The first part of a path whose rest is a whole URL. It is secret, or any local program could use us as a proxy.
    pub(super) any_url: Option<String>,
    /// The upstream that the user has named for everything.
    pub(super) named: Option<String>,
}

/// Why a request is not sent on. It never holds a URL, which may hold a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoUpstream {
    /// The client has dropped the path of its base URL.
    #[error(
        "the request's path does not start with that of a base URL which tidegate gave the command, so its provider is not known; name it with --upstream"
    )]
    UnknownRoute,
    /// The user's own base URL is not one.
    #[error("the base URL that the command had without tidegate does not start with http:// or https://")]
    BadBaseUrl,
    /// It could be meant for more than one provider.
    #[error("tidegate cannot tell which provider this request is for, since {0}; name it with --upstream")]
    InDoubt(String),
}

/// What can be seen of a request before its body is read.
pub(crate) struct Request<'a> {
    /// Its path and query, after the route's name.
    pub path: &'a str,
    /// Gives a header by its name in lower case.
    pub header: &'a dyn Fn(&str) -> Option<String>,
}

type Finder = dyn Fn(&Request) -> Result<String, NoUpstream> + Send + Sync;

/// The base URL that a client would have used, which may depend on the request.
#[derive(Clone)]
pub(crate) struct Base(Arc<Finder>);

impl Base {
    pub(crate) fn fixed(url: impl Into<String>) -> Self {
        let url = url.into();
        Self::by_request(move |_| Ok(url.clone()))
    }

    pub(crate) fn by_request(
        find: impl Fn(&Request) -> Result<String, NoUpstream> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(find))
    }

    pub(crate) fn of(&self, request: &Request) -> Result<String, NoUpstream> {
        self.0(request)
    }
}

/// What the gateway's `/NAME` + `tail` stands for.
#[derive(Clone)]
pub(super) struct Route {
    pub name: String,
    /// How clients expect the base URL to end, such as `/v1`.
    pub tail: &'static str,
    pub base: Base,
}

/// The rest of `text` after `start`, if that ends at a part of a path.
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
}

impl Route {
    fn url_for(&self, request: &Request) -> Result<String, NoUpstream> {
        let base = self.base.of(request)?;
        let base = base.trim().trim_end_matches('/');
        if !base.split_once("://").is_some_and(|(scheme, _)| is_http(scheme)) {
            return Err(NoUpstream::BadBaseUrl);
        }
        match after(request.path, self.tail) {
            Some(rest) => Ok(format!("{base}{rest}")),
            // A client may go up from its base URL, as Codex does for Ollama's own API.
            None => Ok(format!(
                "{}{}",
                base.strip_suffix(self.tail).ok_or(NoUpstream::UnknownRoute)?,
                request.path
            )),
        }
    }
}

fn is_http(scheme: &str) -> bool {
    ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

/// The path that an SDK with its usual base URL has for this request.
fn usual_path(url: &str) -> Option<String> {
    let path = url.split('?').next()?;
    let version = if path.ends_with("enerateContent") { "/v1beta" } else { "/v1" };
    let ends = ["/chat/completions", "/responses", "/messages"];
    let start = ends.iter().find_map(|end| path.strip_suffix(end)).map(str::len).or(path.rfind("/models/"))?;
    Some(format!("{version}{}", &url[start..]))
}

impl Upstreams {
    /// The whole URL for a request that came with this path and query. `header` gives the request's header of a name
    /// in lower case.
    pub fn url_for(&self, path: &str, header: impl Fn(&str) -> Option<String>) -> Result<String, NoUpstream> {
        let within = |name: &str| after(path.strip_prefix('/')?, name);
        let (own, usual) = if let Some(rest) = self.any_url.as_deref().and_then(within) {
            let (scheme, rest) =
                rest.trim_start_matches('/').split_once('/').ok_or(NoUpstream::UnknownRoute)?;
            let url = Some(format!("{scheme}://{rest}"))
                .filter(|_| is_http(scheme))
                .ok_or(NoUpstream::UnknownRoute)?;
            let usual = usual_path(&url);
            (Ok(url), usual)
        } else if let Some((route, path)) =
            self.routes.iter().find_map(|route| Some((route, within(&route.name)?)))
        {
            (route.url_for(&Request { path, header: &header }), Some(path.to_owned()))
        } else {
            (Err(NoUpstream::UnknownRoute), path.starts_with('/').then(|| path.to_owned()))
        };
        let Some(named) = &self.named else { return own };
        match own {
            // A host that knows the named upstream knows its paths best.
            Ok(url) if after(&url, named).is_some() => Ok(url),
            _ => {
                let path = usual.ok_or(NoUpstream::UnknownRoute)?;
                Ok(format!("{named}{}{path}", missing_version(named, &path)))
            }
        }
    }
}

/// The Vercel AI SDK takes `ANTHROPIC_BASE_URL` to end in `/v1`, and Anthropic's own SDK does not. This is what the
/// first needs between a base URL that the user did not write for it and its path.
pub(super) fn missing_version(base: &str, path: &str) -> &'static str {
    if after(path, "/messages").is_some() && !base.ends_with("/v1") { "/v1" } else { "" }
}
