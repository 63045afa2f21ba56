//! The server's end of stdin and stdout.
//!
//! rmcp's own transport drops a request that it cannot parse, and an oversize one whose id comes last, as
//! the TypeScript client's does. The caller would wait for ever; here it gets an error.

use std::io::{self, Write};

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::value::RawValue;
use tidegate::Bytes;
use tokio::sync::mpsc;

use crate::wire::framing::{Frame, Skimmer, Subject};
use crate::wire::stdin::read_messages;

pub(super) struct Stdio(mpsc::UnboundedReceiver<ClientJsonRpcMessage>);

impl Stdio {
    /// Starts reading. `closed` is called when the input has ended.
    pub fn new(most: Bytes, closed: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::unbounded_channel();
        std::thread::Builder::new().name("mcp-stdin".into()).spawn(move || {
            read(most, &sender);
            drop(sender);
            closed();
        })?;
        Ok(Self(receiver))
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write(message: &ServerJsonRpcMessage) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}

/// Hands on each message that can be served until the input ends, and answers the other requests itself.
fn read(most: Bytes, serve: &mpsc::UnboundedSender<ClientJsonRpcMessage>) {
    read_messages(most, |frame| match frame {
        Frame::TooLarge(subject) => {
            refuse(subject, format!("the message is over {most} (max_message_bytes); send less at a time"));
        }
        Frame::Whole(line) => {
            // Revision 2025-03-26 allows a list of requests. Each is answered on its own, as soon as it is done.
            let batch = line
                .trim_start()
                .starts_with('[')
                .then(|| serde_json::from_str::<Vec<&RawValue>>(&line).ok());
            for json in
                batch.flatten().map_or(vec![&*line], |batch| batch.into_iter().map(RawValue::get).collect())
            {
                match serde_json::from_str(json) {
                    Ok(message) => drop(serve.send(message)),
                    Err(error) => {
                        let problem = format!("the request cannot be read: {:.200}", error.to_string());
                        refuse(Skimmer::default().push(json.as_bytes()), problem);
                    }
                }
            }
        }
    });
}

/// What has no id gets no answer, as in the official SDKs: two peers could echo errors without end.
fn refuse(subject: Option<Subject>, problem: String) {
    if let Some(Subject::Request(id)) = subject {
        let error = ErrorData::invalid_request(problem, None);
        let _ = write(&ServerJsonRpcMessage::error(error, serde_json::from_str(&id.0).ok()));
    }
}
