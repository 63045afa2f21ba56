//! The server's end of stdin and stdout.
//!
//! rmcp's own transport drops a request that it cannot parse, and an oversize one whose id comes last, as
//! the TypeScript client's does. The caller would wait for ever; here it gets an error.

use std::io::{self, BufRead, Read, Write};

use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde::de::IgnoredAny;
use tidegate::Bytes;
use tokio::sync::mpsc;

pub(super) struct Stdio(mpsc::UnboundedReceiver<ClientJsonRpcMessage>);

impl Stdio {
    /// Starts reading. `closed` is called when the input has ended.
    pub fn new(most: Bytes, closed: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::unbounded_channel();
        std::thread::Builder::new().name("mcp-stdin".into()).spawn(move || {
            let mut input = io::BufReader::with_capacity(64 << 10, io::stdin().lock());
            while let Ok(Some(message)) = next(&mut input, most)
                && sender.send(message).is_ok()
            {}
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

/// The next message that can be served, or `None` at the end of the input.
fn next(input: &mut impl BufRead, most: Bytes) -> io::Result<Option<ClientJsonRpcMessage>> {
    loop {
        let mut line = Vec::new();
        if input.take(most.0 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let oversize = line.len() > most.as_usize() && !line.ends_with(b"\n");
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let problem = match oversize {
            true => format!("the message is over {most} (max_message_bytes); send less at a time"),
            false => match serde_json::from_slice(text) {
                Ok(message) => return Ok(Some(message)),
                Err(error) => format!("the request cannot be read: {:.200}", error.to_string()),
            },
        };
        let mut rest = RestOfLine { input: &mut *input, ended: !oversize };
        let id = request_id(io::BufReader::new(text.chain(&mut rest)));
        io::copy(&mut rest, &mut io::sink())?;
        // What has no id gets no answer, as in the official SDKs: two peers could echo errors without end.
        if id.is_some() {
            write(&ServerJsonRpcMessage::error(ErrorData::invalid_request(problem, None), id))?;
        }
    }
}

/// Finds a request's id without holding or decoding its other values.
fn request_id(message: impl Read) -> Option<RequestId> {
    #[derive(serde::Deserialize)]
    struct Request {
        id: RequestId,
        #[serde(rename = "method")]
        _method: IgnoredAny,
    }
    serde_json::from_reader::<_, Request>(message).ok().map(|request| request.id)
}

struct RestOfLine<R> {
    input: R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let mut piece = Vec::new();
        (&mut self.input).take(buffer.len() as u64).read_until(b'\n', &mut piece)?;
        self.ended = piece.ends_with(b"\n");
        buffer.write(&piece)
    }
}
