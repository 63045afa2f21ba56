//! The connection to a bucket, made from the `AWS_` variables when it is first needed.
//!
//! Requests run on a thread of our own, so callers need no async runtime, and may be inside any.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{BackoffConfig, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use reqwest::Url;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::error::BucketError;
use super::format::FOLDER;
use super::transport::Transport;
use crate::locking::lock;
use crate::redact::Keys;
use crate::{StoreAddress, store::STORE_KEY_VARIABLES};

/// The most that a result, or one read of a recall, waits for a store that is slow but not silent.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// Parts that a process holds in memory to upload them.
const PARTS_IN_FLIGHT: usize = 4;
/// A body is sent in pieces of this size, each of which counts as progress.
const PIECE: usize = 64 << 10;
/// Connections that a process keeps, for when its keys or stores change.
const KEPT: usize = 8;

type Variables = BTreeMap<String, String>;

pub(super) struct Client {
    address: StoreAddress,
    variables: Variables,
    s3: AmazonS3,
    folder: Path,
    runtime: Handle,
    pub room_for_parts: Semaphore,
}

/// What a process shares among its gates.
struct Connections {
    /// A forked child has its parent's memory but not the thread.
    process: u32,
    runtime: Handle,
    clients: Vec<Arc<Client>>,
}

static CONNECTIONS: Mutex<Option<Connections>> = Mutex::new(None);

fn start_runtime() -> std::io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("store".to_owned());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// Work on the store's thread. It stops when this is dropped.
pub(super) struct Task<T>(JoinHandle<Result<T, BucketError>>);

impl<T> Task<T> {
    pub async fn join(mut self) -> Result<T, BucketError> {
        (&mut self.0).await.unwrap_or_else(|_| Err(stopped()))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn stopped() -> BucketError {
    BucketError::Other("a request ended unexpectedly".to_owned())
}

impl Client {
    /// The client for `address`. `given` variables win over the environment's.
    pub fn of(address: &StoreAddress, given: &[(String, String)]) -> Result<Arc<Self>, BucketError> {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let variables: Variables = environment
            .chain(given.iter().cloned())
            .filter(|(name, value)| name.starts_with("AWS_") && !value.trim().is_empty())
            .map(|(name, value)| (name, value.trim().to_owned()))
            .collect();

        let (mut connections, process) = (lock(&CONNECTIONS), std::process::id());
        // Closing a parent's sockets would take them out of the poll set that it shares with us.
        std::mem::forget(connections.take_if(|connections| connections.process != process));
        let Connections { runtime, clients, .. } = match &mut *connections {
            Some(connections) => connections,
            none => {
                let runtime = start_runtime().map_err(|error| BucketError::Other(error.to_string()))?;
                none.insert(Connections { process, runtime, clients: Vec::new() })
            }
        };
        if let Some(known) = clients.iter().find(|own| own.address == *address && own.variables == variables)
        {
            return Ok(known.clone());
        }
        let client = Arc::new(Self::new(address, variables, runtime.clone())?);
        clients.truncate(KEPT - 1);
        clients.insert(0, client.clone());
        Ok(client)
    }

    fn new(address: &StoreAddress, variables: Variables, runtime: Handle) -> Result<Self, BucketError> {
        let StoreAddress::S3 { bucket, prefix, .. } = address else {
            return Err(BucketError::Other(format!("{address} is no bucket")));
        };
        check_variables(&variables)?;
        // In the order of their names, so AWS_REGION wins over AWS_DEFAULT_REGION.
        let builder = variables.iter().fold(AmazonS3Builder::new(), |builder, (name, value)| {
            match name.to_ascii_lowercase().parse() {
                Ok(key) => builder.with_config(key, value),
                Err(_) => builder,
            }
        });
        // Enough for a dropped connection or a throttled request. An outage must not hold up a result.
        let backoff = BackoffConfig { init_backoff: Duration::from_millis(50), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::from_secs(2) };
        let s3 = builder.with_bucket_name(bucket).with_retry(retry).with_http_connector(Transport::default());
        let s3 = s3.build().map_err(|error| explain(&variables, &error))?;
        let folder =
            Path::parse(format!("{prefix}/{FOLDER}")).map_err(|_| BucketError::Variable("the prefix"))?;
        let room_for_parts = Semaphore::new(PARTS_IN_FLIGHT);
        Ok(Self { address: address.clone(), variables, s3, folder, runtime, room_for_parts })
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, BucketError>> + Send + 'static,
    ) -> Task<T> {
        Task(self.runtime.spawn(work))
    }

    /// Waits for `work` for at most `limit`.
    pub fn wait<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, BucketError>> + Send + 'static,
    ) -> Result<T, BucketError> {
        let (done, outcome) = mpsc::channel();
        let _task = self.spawn(async move { done.send(work.await).map_err(|_| stopped()) });
        outcome.recv_timeout(limit).map_err(|error| match error {
            mpsc::RecvTimeoutError::Timeout => BucketError::TooSlow,
            mpsc::RecvTimeoutError::Disconnected => stopped(),
        })?
    }

    fn path(&self, name: &str) -> Path {
        self.folder.clone().join(name)
    }

    fn explain(&self, error: object_store::Error) -> BucketError {
        explain(&self.variables, &error)
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), BucketError> {
        let bytes = Bytes::from(bytes);
        let pieces = bytes.chunks(PIECE).map(|piece| bytes.slice_ref(piece)).collect();
        self.s3.put(&self.path(name), pieces).await.map(drop).map_err(|error| self.explain(error))
    }

    /// As much of `range` as the object has.
    pub async fn get(&self, name: &str, range: Range<u64>) -> Result<(ObjectMeta, Bytes), BucketError> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let found = self.s3.get_opts(&self.path(name), options).await.map_err(|error| self.explain(error))?;
        Ok((found.meta.clone(), found.bytes().await.map_err(|error| self.explain(error))?))
    }

    /// All of `range`.
    pub async fn get_exact(&self, name: &str, range: Range<u64>) -> Result<Bytes, BucketError> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let (length, (_, bytes)) = (range.end - range.start, self.get(name, range).await?);
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(BucketError::Damaged) }
    }

    pub async fn delete(&self, names: Vec<String>) -> Result<(), BucketError> {
        let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
        let mut deleted = self.s3.delete_stream(futures_util::stream::iter(paths).boxed());
        while let Some(outcome) = deleted.next().await {
            match outcome.map_err(|error| self.explain(error)) {
                Ok(_) | Err(BucketError::Missing) => (),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The objects directly in our folder, with their names. With `after`, only those that sort after that name.
    pub fn list(&self, after: Option<&str>) -> BoxStream<'_, Result<(String, ObjectMeta), BucketError>> {
        let objects = match after {
            Some(name) => self.s3.list_with_offset(Some(&self.folder), &self.path(name)),
            None => self.s3.list(Some(&self.folder)),
        };
        let named = objects.map_err(|error| self.explain(error)).try_filter_map(|object| {
            let name = object.location.filename().filter(|name| self.path(name) == object.location);
            std::future::ready(Ok(name.map(str::to_owned).map(|name| (name, object))))
        });
        named.boxed()
    }
}

fn explain(variables: &Variables, error: &object_store::Error) -> BucketError {
    if matches!(error, object_store::Error::NotFound { .. }) {
        return BucketError::Missing;
    }
    BucketError::within(error).unwrap_or_else(|| {
        let mut keys = Keys::default();
        STORE_KEY_VARIABLES.iter().filter_map(|name| variables.get(*name)).for_each(|key| keys.add(key));
        BucketError::Other(format!(
            "{:.300}",
            String::from_utf8_lossy(&keys.strike(error.to_string().as_bytes()))
        ))
    })
}

fn check_variables(variables: &Variables) -> Result<(), BucketError> {
    // These go into headers.
    for name in STORE_KEY_VARIABLES.into_iter().chain(["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        if variables.get(name).is_some_and(|value| value.contains(char::is_control) || !value.is_ascii()) {
            return Err(BucketError::Variable(name));
        }
    }
    let mut is_aws = true;
    for name in ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"] {
        let Some(endpoint) = variables.get(name) else { continue };
        let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        let url = Url::parse(endpoint).ok().filter(is_plain).ok_or(BucketError::Variable(name))?;
        is_aws = url.domain().is_some_and(|domain| domain.contains(".amazonaws.com"));
    }
    // Without any of these the machine's own role is asked for, which is of use only with AWS, and slow to fail.
    let sources = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    let is_true = |name| variables.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let has_source =
        sources.iter().any(|name| variables.contains_key(*name)) || is_true("AWS_SKIP_SIGNATURE");
    if has_source || (is_aws && !is_true("AWS_EC2_METADATA_DISABLED")) {
        Ok(())
    } else {
        Err(BucketError::NoCredentials)
    }
}
