//! A stretch of network before the S3 server, which counts what passes and can fall silent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

#[derive(Default)]
pub struct Relay {
    pub url: String,
    connections: AtomicU64,
    downloaded: AtomicU64,
    silent: AtomicBool,
}

impl Relay {
    pub fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Arc::new(Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() });
        let (own, server) = (relay.clone(), crate::bucket::given("TEST_S3").replace("http://", ""));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                own.connections.fetch_add(1, SeqCst);
                let server = TcpStream::connect(&server).unwrap();
                let up = (client.try_clone().unwrap(), server.try_clone().unwrap(), false);
                for (from, to, is_down) in [up, (server, client, true)] {
                    let own = own.clone();
                    thread::spawn(move || own.pass(from, to, is_down));
                }
            }
        });
        relay
    }

    fn pass(&self, mut from: TcpStream, mut to: TcpStream, is_down: bool) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(read @ 1..) = from.read(&mut buffer) {
            while self.silent.load(SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            self.downloaded.fetch_add(if is_down { read as u64 } else { 0 }, SeqCst);
            if to.write_all(&buffer[..read]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    }

    pub fn silence(&self, silent: bool) {
        self.silent.store(silent, SeqCst);
    }

    pub fn connections(&self) -> u64 {
        self.connections.load(SeqCst)
    }

    /// The bytes that the server has sent since this was last asked.
    pub fn downloaded(&self) -> u64 {
        self.downloaded.swap(0, SeqCst)
    }
}
