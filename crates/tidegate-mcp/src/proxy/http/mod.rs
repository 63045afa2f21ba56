//! A server behind streamable HTTP: with a session up to revision 2025-11-25, and without one after it.

mod endpoint;
mod link;
mod mirror;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::ProxyError;
use super::host::TICK;
use super::relay::{Relay, cancelled_id};
use crate::wire::{Id, Message};
pub use endpoint::Endpoint;
use link::{Link, Post};

/// How long a message that should keep its place in the order may hold up the next.
const IN_ORDER: Duration = Duration::from_secs(5);

/// Relays until the host has ended.
pub(super) fn run(relay: Arc<Relay>, endpoint: Endpoint) -> Result<(), ProxyError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (sender, receiver) = mpsc::channel(1);
    let link = Link::new(relay.clone(), endpoint)?;
    std::thread::Builder::new().name("proxy-stdin".into()).spawn({
        let relay = relay.clone();
        move || {
            relay.host.read(relay.limits().max_message_bytes, &mut |frame| {
                relay.host_sent(frame).map(|message| sender.blocking_send(message.into_owned()));
            });
        }
    })?;
    runtime.block_on(async {
        let dispatch = tokio::spawn(dispatch(link.clone(), receiver));
        while !(relay.host.is_over() || (dispatch.is_finished() && relay.is_idle())) {
            sleep(TICK).await;
        }
        relay.end("the proxy was stopped before the server answered");
        link.end_session().await;
    });
    // A name lookup cannot be cancelled, and is not worth a wait.
    runtime.shutdown_background();
    Ok(())
}

/// Posts each of the host's messages. Requests run side by side; all else is accepted before the next starts.
async fn dispatch(link: Arc<Link>, mut messages: mpsc::Receiver<String>) {
    let mut requests: HashMap<Id, (JoinHandle<()>, bool)> = HashMap::new();
    while let Some(body) = messages.recv().await {
        let message = Message::parse(&body).ok();
        let cancelled = message.and_then(|message| cancelled_id(&message.method()?, &message.params()));
        let cancelled = cancelled.and_then(|id| requests.remove(&id));
        // Without a session, closing a request's stream is the way to cancel it.
        if !cancelled.as_ref().is_some_and(|(_, stateless)| *stateless) {
            let post = Post::new(body);
            let (id, stateless, opens) = (post.id.clone(), post.revision.is_some(), post.opens_session());
            let mut task = tokio::spawn(link.clone().deliver(post));
            if opens || id.is_none() {
                let _ = timeout(IN_ORDER, &mut task).await;
            }
            requests.retain(|_, (task, _)| !task.is_finished());
            requests.extend(id.map(|id| (id, (task, stateless))));
        }
        cancelled.inspect(|(task, _)| task.abort());
    }
}
