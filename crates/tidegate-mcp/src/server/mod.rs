//! The MCP server: a [`Toolbox`] on stdin and stdout.

mod lanes;
mod stdio;

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tidegate::tools::Toolbox;
use tidegate::{Cancel, Tokenizer};

use crate::listing::{listed, tokenizer_for};

/// How often a call that is still running tells a client that asked for progress.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// How long commands may go on after the client has closed our input, so that quick ones still answer.
const LAST_CALLS: Duration = Duration::from_millis(500);

/// The server could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The system refused a thread or the like.
    #[error("cannot start the MCP server: {0}")]
    Start(#[from] io::Error),
    /// The client did not open the session as the protocol says.
    #[error("the MCP session did not open: {0}")]
    Session(Box<dyn Error + Send + Sync>),
}

/// Serves tools on stdin and stdout until the client closes stdin, and then ends every job.
///
/// `toolbox` makes the tools, given the tokenizer that suits the client, so that a cap holds as its model counts.
pub fn serve(toolbox: impl Fn(Tokenizer) -> Toolbox + Send + Sync + 'static) -> Result<(), ServeError> {
    let most = toolbox(Tokenizer::default()).gate().limits().max_message_bytes;
    let tools = Arc::new(OnceLock::<Toolbox>::new());
    let end_jobs = |tools: &OnceLock<Toolbox>| tools.get().map(Toolbox::end_jobs);
    let transport = stdio::Stdio::new(most, {
        let tools = tools.clone();
        move || {
            std::thread::sleep(LAST_CALLS);
            end_jobs(&tools);
        }
    })?;
    let server = Server { make: Box::new(toolbox), tools: tools.clone(), lanes: lanes::Lanes::new() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let outcome = runtime.block_on(async {
        match server.serve(transport).await {
            Ok(session) => session.waiting().await.map(drop).map_err(Box::from),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    });
    end_jobs(&tools);
    outcome.map_err(ServeError::Session)
}

struct Server {
    make: Box<dyn Fn(Tokenizer) -> Toolbox + Send + Sync>,
    tools: Arc<OnceLock<Toolbox>>,
    lanes: lanes::Lanes,
}

impl Server {
    fn tools(&self, context: &RequestContext<RoleServer>) -> &Toolbox {
        self.tools.get_or_init(|| {
            let client = context.client_info().map(|client| client.name).unwrap_or_default();
            (self.make)(tokenizer_for(&client))
        })
    }
}

/// Stops a call whose answer nobody awaits any more.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tidegate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools(&context).definitions().into_iter().map(listed).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tools, cancel) = (self.tools(&context).clone(), Cancel::new());
        let known = tools.offers(&request.name);
        let guard = CancelOnDrop(cancel.clone());
        let mut call = std::pin::pin!(async move {
            let arguments = request.arguments.unwrap_or_default().into();
            let _place = self.lanes.enter(&request.name, &arguments, tools.roots()).await;
            let work = move || {
                let answer = tools.call(&request.name, arguments, &cancel);
                (answer.is_error, answer.render().into_text())
            };
            tokio::task::spawn_blocking(work).await
        });
        let (start, progress) = (Instant::now(), context.meta.get_progress_token());
        let done = loop {
            tokio::select! {
                done = &mut call => break done,
                () = context.ct.cancelled() => {
                    guard.0.cancel();
                    break call.await;
                }
                () = tokio::time::sleep(PROGRESS_EVERY), if progress.is_some() => {
                    let seconds = start.elapsed().as_secs();
                    if let Some(token) = progress.clone() {
                        let tick = ProgressNotificationParam::new(token, seconds as f64);
                        let _ = context.peer.notify_progress(tick.with_message(format!("running for {seconds} s"))).await;
                    }
                }
            }
        };
        // Text only: two major hosts hide it from their model when there is structured content too.
        match done.map_err(|_| ErrorData::internal_error("the tool failed unexpectedly", None))? {
            (_, text) if !known => Err(ErrorData::invalid_params(text, None)),
            (true, text) => Ok(CallToolResult::error(vec![ContentBlock::text(text)]).into()),
            (false, text) => Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into()),
        }
    }
}
