//! How many calls run at once. Each kind of call queues by itself, so a small read does not wait behind large ones.

use std::sync::Arc;

use serde_json::Value;
use tidegate::tools::Roots;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Calls of one kind that run at once. More would add threads and memory, and finish no sooner.
const AT_ONCE: usize = 8;
/// Reading or searching a file up to this size takes milliseconds.
const SMALL_FILE: u64 = 256 << 10;

pub(super) struct Lanes([Arc<Semaphore>; 5]);

impl Lanes {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Arc::new(Semaphore::new(AT_ONCE))))
    }

    /// Waits until the call may run. Other tools than these never queue: a command may wait for one that comes after it.
    pub async fn enter(&self, tool: &str, arguments: &Value, roots: &Roots) -> Option<OwnedSemaphorePermit> {
        let is_small = || {
            let file = arguments["path"].as_str().and_then(|path| roots.resolve(path)?.metadata().ok());
            file.is_some_and(|file| file.is_file() && file.len() <= SMALL_FILE)
        };
        let lane = match tool {
            "read" | "search" if is_small() => 0,
            "read" => 1,
            "search" => 2,
            "list" => 3,
            "recall" => 4,
            _ => return None,
        };
        self.0[lane].clone().acquire_owned().await.ok()
    }
}
