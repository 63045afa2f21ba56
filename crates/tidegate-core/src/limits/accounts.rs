//! Where accounts live. A `postgres://` URL is taken apart here, so that its password can go nowhere else.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::Setting;

/// The value of the setting `accounts`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum AccountsAddress {
    /// A file on this machine.
    #[default]
    Embedded,
    /// A database that many machines share.
    Postgres(DatabaseUrl),
}

impl AccountsAddress {
    /// What must be struck from results: a password, in each form in which it may turn up.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let url = if let Self::Postgres(url) = self { Some(url) } else { None };
        url.into_iter()
            .flat_map(|url| url.written.iter().map(String::as_str).chain(url.parameter("password")))
    }
}

impl Setting for AccountsAddress {
    const FORM: &'static str = "embedded or postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE";
    const IS_SECRET: bool = true;

    fn read(text: &str) -> Option<Self> {
        match text.trim() {
            text if text.eq_ignore_ascii_case("embedded") => Some(Self::Embedded),
            text => DatabaseUrl::parse(text).map(Self::Postgres),
        }
    }

    /// This is for people, and leaves out the user, the password and the parameters.
    fn write(&self) -> String {
        match self {
            Self::Embedded => "embedded".to_owned(),
            Self::Postgres(url) => url.to_string(),
        }
    }
}

/// The address of a database. It displays without its user, password and parameters.
#[derive(Clone)]
pub struct DatabaseUrl {
    /// The hosts and the database, as they were written.
    place: String,
    /// Decoded, with the user and the password among them.
    parameters: Vec<(String, String)>,
    /// The password as it was written, and the whole URL, which is long enough to be struck even if the password is not.
    written: Vec<String>,
}

impl DatabaseUrl {
    /// Where PostgreSQL's own clients look for a password that the URL does not give.
    pub const PASSWORD_VARIABLE: &str = "PGPASSWORD";

    /// The password may hold `@`, `/` and `?` as they are.
    fn parse(text: &str) -> Option<Self> {
        let is_ours = |scheme: &str| ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase());
        let (_, rest) = text.split_once("://").filter(|(scheme, _)| is_ours(scheme))?;
        let starts_query = |at: &usize| {
            let name = rest[at + 1..].split_once('=').map_or("", |(name, _)| name);
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        };
        let query_at = rest.match_indices('?').map(|(at, _)| at).find(starts_query);
        let (front, query) = query_at.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
        let (credentials, place) = front.rsplit_once('@').unwrap_or(("", front));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));

        // What has been cut in the wrong place may be part of a password, and must not be shown as a host.
        let ports = place.split('/').next().unwrap_or_default().split(',');
        let mut ports = ports.filter_map(|host| Some(host.rsplit(']').next()?.split_once(':')?.1));
        let pairs: Option<Vec<_>> =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=')).collect();
        let pairs = pairs.filter(|_| ports.all(|port| port.parse::<u16>().is_ok()))?;
        let all = [("user", user), ("password", password)].into_iter().chain(pairs);
        let all: Vec<_> = all.filter(|(_, value)| !value.is_empty()).collect();
        let is_password = |name: &str| name.eq_ignore_ascii_case("password");
        let decoded = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
        let mut written: Vec<String> =
            all.iter().filter(|(name, _)| is_password(name)).map(|(_, text)| (*text).into()).collect();
        written.extend((!written.is_empty()).then(|| text.to_owned()));
        Some(Self {
            place: place.trim_end_matches('?').to_owned(),
            written,
            parameters: all.iter().map(|(name, value)| (name.to_ascii_lowercase(), decoded(value))).collect(),
        })
    }

    /// Takes this password, unless it has one.
    pub fn default_password(&mut self, password: Option<String>) {
        let password =
            password.filter(|password| !password.is_empty() && self.parameter("password").is_none());
        self.parameters.extend(password.map(|password| ("password".to_owned(), password)));
    }

    /// Its parameters, decoded and with names in lower case. `user` and `password` are among them.
    pub fn parameters(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// One of those.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters().rfind(|(own, _)| *own == name).map(|(_, value)| value)
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}", self.place)
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_found_wherever_it_stands_and_is_never_shown() {
        for (text, password) in [
            (" POSTGRES://me:s%40cret@db:5/x\r\n", "s@cret"),
            ("postgresql://me:s@c/r?e:t#@db:5/x?sslmode=require", "s@c/r?e:t#"),
            ("postgres://db:5/x?user=me@corp&Password=s@cret", "s@cret"),
        ] {
            let url = DatabaseUrl::parse(text.trim()).unwrap();
            assert_eq!(
                (format!("{url:?}").as_str(), url.parameter("password")),
                ("postgres://db:5/x", Some(password))
            );
        }
        assert_eq!(DatabaseUrl::parse("postgres://[::1]:5,b/x").unwrap().place, "[::1]:5,b/x");
        for text in
            ["postgres://me:cret/x", "postgres://me:cret?a=b@db", "mysql://me:cret@db", "password=cret"]
        {
            let error = crate::Limits::default().set("accounts", text).unwrap_err().to_string();
            assert!(error.contains("postgres://USER") && !error.contains("cret"), "{error}");
        }
    }
}
