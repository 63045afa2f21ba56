//! Sending one output from its spool to the bucket.

use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use futures_util::stream::{self, StreamExt, TryStreamExt};
use tokio::sync::Semaphore;

use super::client::{Client, Task};
use super::error::BucketError;
use super::format::{Header, PART, index_of, part_name};
use super::spool::Spool;

/// Parts of one output that are sent at once. It is less than a process may send, so that others get their turn.
const AT_ONCE: usize = 3;
/// A main object with less of the output than this does not queue behind parts.
const SMALL: u64 = PART / 4;

struct Route {
    client: Arc<Client>,
    id: String,
    spool: Spool,
    /// Closed when a part has failed. The others then wait for the output's end, and get one more try there.
    turns: Semaphore,
}

pub(super) struct Upload {
    route: Arc<Route>,
    /// Each gives its part's entries of the index.
    parts: Vec<Task<Option<Vec<u8>>>>,
}

impl Route {
    async fn send_part(&self, part: u64) -> Result<Vec<u8>, BucketError> {
        let _room = self.client.room_for_parts.acquire().await;
        let mut bytes = Vec::new();
        self.spool.open(&self.id)?.read_range(part * PART..(part + 1) * PART, &mut bytes)?;
        let index = index_of(&bytes);
        self.client.put(&part_name(&self.id, part), bytes).await.map(|()| index)
    }

    fn start_len(&self) -> Result<u64, BucketError> {
        Ok(self.spool.open(&self.id)?.start.seek(SeekFrom::End(0))?)
    }

    fn main_object(&self, start_len: u64, index_of_parts: &[u8]) -> Result<Vec<u8>, BucketError> {
        let (mut output, mut rest, mut edges) = (self.spool.open(&self.id)?, Vec::new(), Vec::new());
        output.read_range(start_len / PART * PART..start_len, &mut rest)?;
        output.read_range(0..start_len.min(2), &mut edges)?;
        edges.resize(2, 0);
        output.read_range(start_len.saturating_sub(1)..start_len, &mut edges)?;
        let (summary, edges) = (output.summary, edges.try_into().unwrap_or_default());
        let (total, newlines, end_len) = (summary.total_bytes, summary.newlines, summary.end.len() as u64);
        let header = Header { total: total.max(start_len + end_len), newlines, start_len, end_len, edges };
        Ok([&header.bytes(), index_of_parts, &index_of(&rest), &rest, &summary.end].concat())
    }
}

impl Upload {
    pub fn new(client: Arc<Client>, id: &str, spool: Spool) -> Self {
        let route = Route { client, id: id.to_owned(), spool, turns: Semaphore::new(AT_ONCE) };
        Self { route: Arc::new(route), parts: Vec::new() }
    }

    /// Starts to send the parts that the first `written` bytes fill.
    pub fn advance(&mut self, written: u64) {
        for part in self.parts.len() as u64..written / PART {
            let route = self.route.clone();
            self.parts.push(self.route.client.spawn(async move {
                let Ok(_turn) = route.turns.acquire().await else { return Ok(None) };
                route.send_part(part).await.map(Some).inspect_err(|_| route.turns.close())
            }));
        }
    }

    /// Sends what is left. The output can then be recalled anywhere.
    pub async fn finish(self) -> Result<(), BucketError> {
        let (route, mut begun) = (self.route, self.parts.into_iter());
        let start_len = route.start_len()?;
        let complete = |part| {
            let (route, task) = (route.clone(), begun.next());
            async move {
                if let Some(task) = task
                    && let Ok(Some(index)) = task.join().await
                {
                    return Ok(index);
                }
                route.send_part(part).await
            }
        };
        let index = stream::iter(0..start_len / PART).map(complete).buffered(AT_ONCE).try_concat().await?;
        let _room = match start_len % PART {
            ..SMALL => None,
            _ => Some(route.client.room_for_parts.acquire().await),
        };
        route.client.put(&route.id, route.main_object(start_len, &index)?).await
    }

    /// Deletes what has been sent.
    pub async fn abandon(self) -> Result<(), BucketError> {
        self.route.turns.close();
        let mut names = Vec::new();
        for (part, task) in (0..).zip(self.parts) {
            // A part that is on its way would arrive after its deletion.
            if matches!(task.join().await, Ok(Some(_))) {
                names.push(part_name(&self.route.id, part));
            }
        }
        self.route.client.delete(names).await
    }

    pub fn client(&self) -> Arc<Client> {
        self.route.client.clone()
    }
}
