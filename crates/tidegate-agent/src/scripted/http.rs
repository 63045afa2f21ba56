//! As much of HTTP/1.1 as a model's client uses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

pub(super) struct Message {
    pub target: String,
    pub key: String,
    pub body: Vec<u8>,
    pub received: Instant,
    pub follows: Option<Instant>,
}

/// Status, header lines and body.
pub(super) type Answer = (u16, String, String);

/// Serves one connection until the client hangs up.
pub(super) fn converse(stream: TcpStream, answer: impl Fn(Message) -> Option<Answer>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(&stream);
    let mut follows = None;
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Ok(());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(io::Error::other)?;
        let header = |name: &str| {
            let header = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
            str::from_utf8(header.value).ok()
        };
        let key = ["authorization", "x-api-key", "x-goog-api-key"].into_iter().find_map(header);
        let mut body = vec![0; header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let message = Message {
            target: request.path.unwrap_or_default().to_owned(),
            key: key.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
            body,
            received: Instant::now(),
            follows,
        };
        if let Some((status, headers, body)) = answer(message) {
            let length = body.len();
            let head =
                format!("HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {length}");
            let whole = format!("{head}\r\n{headers}\r\n{body}");
            follows = Some(Instant::now());
            (&stream).write_all(whole.as_bytes())?;
        }
    }
}
