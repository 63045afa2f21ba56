//! The messages on our stdin, for the server and the proxy alike.

use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tidegate::Bytes;

use super::framing::{Frame, Framer};

/// Hands on each message until stdin ends.
pub fn read_messages(most: Bytes, mut on: impl FnMut(Frame)) {
    let mut framer = Framer::new(most);
    let mut input = io::BufReader::with_capacity(64 << 10, io::stdin().lock());
    loop {
        match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // A host may hand us its own descriptor, which does not block.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                ready(io::stdin(), PollFlags::IN, Duration::from_secs(60));
            }
            Ok([]) | Err(_) => return framer.end(&mut on),
            Ok(bytes) => framer.push_lines(bytes, &mut on),
        }
        input.consume(input.buffer().len());
    }
}

/// Whether `event`, a hang-up or an error comes within `wait`.
pub fn ready(fd: impl AsFd, event: PollFlags, wait: Duration) -> bool {
    poll(&mut [PollFd::new(&fd, event)], Timespec::try_from(wait).ok().as_ref()) == Ok(1)
}
