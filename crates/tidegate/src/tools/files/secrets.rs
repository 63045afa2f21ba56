//! Which files hold credentials, and so stay from a model unless its operator allows them.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::{Kind, Place};
use crate::tools::Context;
use crate::tools::error::{ToolError, quoted};

/// Whole names, or the last two parts of a path.
const NAMES: [&str; 13] = [
    ".envrc",
    ".dev.vars",
    ".netrc",
    "_netrc",
    ".pgpass",
    ".git-credentials",
    ".pypirc",
    ".htpasswd",
    ".credentials.json",
    ".aws/credentials",
    ".docker/config.json",
    ".kube/config",
    ".cargo/credentials.toml",
];
const EXTENSIONS: [&str; 7] = ["env", "p12", "pfx", "jks", "keystore", "ppk", "tfstate"];
const SSH_KEYS: [&str; 6] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk"];
/// Parts of a name that mark a file of placeholders.
const TEMPLATES: [&str; 9] =
    ["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];
/// A key in one of these is a fixture or an illustration, and the file around it must stay readable.
const WRITTEN: [&str; 24] = [
    "c", "cc", "cpp", "cs", "ex", "exs", "go", "h", "hpp", "java", "js", "jsx", "kt", "md", "mjs", "php",
    "py", "rb", "rs", "rst", "scala", "swift", "ts", "tsx",
];
/// How far into a file a key is looked for. A chain of certificates may come first.
const SEARCHED: usize = 32 << 10;

/// A PEM or PGP header with the key's body after it, an age key, or a token in `.npmrc`.
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let pem = r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]|[A-Za-z-]+: [^\n]*\n)+[A-Za-z0-9+/]{40}";
    Regex::new(&format!(r"(?-u){pem}|AGE-SECRET-KEY-1[0-9A-Z]{{20}}|:_authToken=[A-Za-z0-9]"))
        .expect("the pattern is valid")
});

pub(super) fn holds_credentials(start: &[u8]) -> bool {
    static SIGNS: LazyLock<[memmem::Finder; 3]> =
        LazyLock::new(|| ["PRIVATE KEY", "-SECRET-KEY-", "_authToken="].map(memmem::Finder::new));
    let start = &start[..start.len().min(SEARCHED)];
    // Compiling the pattern takes longer than most calls.
    SIGNS.iter().any(|sign| sign.find(start).is_some()) && CREDENTIALS.is_match(start)
}

fn lower_name(path: Option<&Path>) -> String {
    path.and_then(Path::file_name).unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn is_written(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| WRITTEN.contains(&extension))
}

/// Whether a file's name alone says that it holds secrets.
pub(crate) fn by_name(path: &Path) -> bool {
    let name = lower_name(Some(path));
    let name = name.trim_end_matches('~');
    let name = [".bak", ".backup", ".old", ".orig"].iter().fold(name, |name, end| name.trim_end_matches(end));
    let is_named = |known: &&str| match known.split_once('/') {
        Some((folder, file)) => file == name && folder == lower_name(path.parent()),
        None => *known == name,
    };
    let is_dotenv =
        [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start)) && !is_written(name);
    let secret = is_dotenv
        || SSH_KEYS.contains(&name)
        || NAMES.iter().any(is_named)
        || name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
    secret && !name.split(['.', '-', '_']).any(|part| TEMPLATES.contains(&part))
}

/// Whether a file of this kind holds secrets, whatever its name says.
pub(crate) fn by_kind(path: &Path, kind: Kind) -> bool {
    kind == Kind::Credentials && !is_written(&lower_name(Some(path)))
}

/// Refuses a file of secrets, by the name that was asked for, the name behind any link, or its `kind`.
pub(crate) fn check(context: &Context, place: &Place, kind: Kind) -> Result<(), ToolError> {
    let secret = || by_name(&place.real) || by_name(Path::new(&place.shown)) || by_kind(&place.real, kind);
    if context.allow_secrets || !secret() {
        return Ok(());
    }
    Err(ToolError::new(format!(
        "{} was skipped, as files like it hold secrets. Only the operator can allow it (--allow secrets); go on \
         without it, or use a template such as .env.example",
        quoted(&place.shown)
    )))
}
