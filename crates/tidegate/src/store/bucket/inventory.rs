//! Listing and deleting what is in the bucket. An object counts as ours only if it is directly in our folder and is
//! named as we name them. A main object must also start as ours do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use super::client::Client;
use super::error::BucketError;
use super::format::{HEADER_LEN, Header, id_of};
use crate::{Bytes, OutputInfo};

/// Parts without a main object belong to a running command, or to one that was killed. After this long, the latter.
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);
/// Headers that are fetched at once.
const AT_ONCE: usize = 16;
/// A sweep looks at so many objects, which is one page of a listing.
const SWEPT: usize = 1000;

/// The objects of one id.
struct Holding {
    id: String,
    sizes: BTreeMap<String, u64>,
    saved: SystemTime,
}

impl Holding {
    fn is_older_than(&self, age: Duration) -> bool {
        is_older(self.saved, age)
    }

    /// The first bytes of its main object. Nothing if that is not ours, or has just been deleted.
    async fn header(&self, client: &Client) -> Result<Option<bytes::Bytes>, BucketError> {
        if self.sizes.get(&self.id).is_none_or(|size| *size < HEADER_LEN) {
            return Ok(None);
        }
        match client.get(&self.id, 0..HEADER_LEN).await {
            Err(BucketError::Missing) => Ok(None),
            other => Ok(Some(other?.1).filter(|header| Header::is_ours(header))),
        }
    }
}

/// S3 gives times in whole seconds, so an object may be a second younger than it says.
pub(super) fn is_older(saved: SystemTime, age: Duration) -> bool {
    saved.elapsed().is_ok_and(|elapsed| elapsed > age.saturating_add(Duration::from_secs(1)))
}

async fn holdings(
    objects: impl Stream<Item = Result<(String, ObjectMeta), BucketError>>,
) -> Result<Vec<Holding>, BucketError> {
    let (mut all, mut objects) = (BTreeMap::new(), std::pin::pin!(objects));
    while let Some((name, object)) = objects.try_next().await? {
        let Some(id) = id_of(&name).map(str::to_owned) else { continue };
        let saved = object.last_modified.into();
        let holding = all.entry(id.clone()).or_insert(Holding { id, sizes: BTreeMap::new(), saved });
        holding.saved = holding.saved.max(saved);
        holding.sizes.insert(name, object.size);
    }
    Ok(all.into_values().collect())
}

pub(super) async fn list(client: &Client, keep: Duration) -> Result<Vec<OutputInfo>, BucketError> {
    let mut holdings = holdings(client.list(None)).await?;
    holdings.retain(|holding| !holding.is_older_than(keep));
    let describe = |holding: Holding| async move {
        let header = holding.header(client).await?;
        let header = header.and_then(|header| Header::read(&header, holding.sizes[&holding.id]).ok());
        Ok::<_, BucketError>(header.map(|header| OutputInfo {
            id: holding.id,
            total_bytes: Bytes(header.total),
            state: header.state(),
            used: holding.saved,
        }))
    };
    let outputs: Vec<_> =
        stream::iter(holdings).map(describe).buffer_unordered(AT_ONCE).try_collect().await?;
    Ok(outputs.into_iter().flatten().collect())
}

/// The ids that have objects, ours or not.
pub(super) struct Inventory(Vec<Holding>);

impl Inventory {
    pub async fn take(client: &Client) -> Result<Self, BucketError> {
        holdings(client.list(None)).await.map(Self)
    }

    pub fn retain(&mut self, chosen: impl Fn(&str) -> bool) {
        self.0.retain(|holding| chosen(&holding.id));
    }

    /// Deletes these outputs, and gives the ids and sizes of those that were finished. Unfinished ones stay for a
    /// while, unless they are among those known to have `ended`.
    pub async fn delete(
        self,
        client: &Client,
        ended: &BTreeSet<String>,
    ) -> Result<Vec<(String, Bytes)>, BucketError> {
        let (finished, mut unfinished): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|holding| holding.sizes.contains_key(&holding.id));
        unfinished.retain(|holding| ended.contains(&holding.id) || holding.is_older_than(ABANDONED_AFTER));
        let if_ours = |holding: Holding| async move {
            Ok::<_, BucketError>(holding.header(client).await?.map(|_| holding))
        };
        let ours: Vec<_> =
            stream::iter(finished).map(if_ours).buffer_unordered(AT_ONCE).try_collect().await?;
        let (mut names, mut deleted) = (Vec::new(), Vec::new());
        for holding in ours.into_iter().flatten() {
            deleted.push((holding.id, Bytes(holding.sizes.values().sum())));
            names.extend(holding.sizes.into_keys());
        }
        names.extend(unfinished.into_iter().flat_map(|holding| holding.sizes.into_keys()));
        client.delete(names).await.map(|()| deleted)
    }
}

/// Deletes expired outputs among those that follow `id`. Ids are random, so sweeps cover a large bucket between them.
pub(super) async fn sweep(client: &Client, id: &str, keep: Duration) -> Result<(), BucketError> {
    let mut holdings = holdings(client.list(Some(id)).chain(client.list(None)).take(SWEPT)).await?;
    holdings.retain(|holding| holding.is_older_than(keep));
    Inventory(holdings).delete(client, &BTreeSet::new()).await.map(drop)
}
