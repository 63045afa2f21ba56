//! What tidegate is doing, for someone who looks for a fault. It never holds a tool's text or a key.

use std::env;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::output::complain;

/// Switches the log on if `TIDEGATE_LOG` names a level. A setting that is wrong must not stop a host's command.
pub fn start() {
    let Some(level) = env::var("TIDEGATE_LOG").ok().filter(|level| !level.is_empty()) else { return };
    let Ok(level) = level.trim().parse::<LevelFilter>() else {
        return complain(
            "TIDEGATE_LOG must be off, error, warn, info or debug; TIDEGATE_LOG_FILE names a file for it",
        );
    };
    let writer = match env::var_os("TIDEGATE_LOG_FILE").filter(|path| !path.is_empty()) {
        None => BoxMakeWriter::new(std::io::stderr),
        Some(path) => match OpenOptions::new().append(true).create(true).mode(0o600).open(&path) {
            Ok(file) => BoxMakeWriter::new(Arc::new(file)),
            Err(error) => {
                return complain(&format!("TIDEGATE_LOG_FILE: cannot write {}: {error}", path.display()));
            }
        },
    };
    // Our own crates only: the libraries under them log whole messages and headers.
    let ours = Targets::new().with_target("tidegate", level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer))
        .with(ours)
        .init();
}
