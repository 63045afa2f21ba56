//! Large inputs, made on the spot.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

type Unit = fn(u64) -> Vec<u8>;

fn scramble(n: u64) -> u64 {
    let mixed = (n ^ (n >> 31)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

fn letters(n: u64, alphabet: &[u8], count: u64) -> Vec<u8> {
    (0..count).map(|at| alphabet[(scramble(n * count + at) >> 40) as usize % alphabet.len()]).collect()
}

fn word(n: u64) -> String {
    String::from_utf8(letters(n, b"etaoinshrdlu", 7)).unwrap()
}

pub fn plain(n: u64) -> Vec<u8> {
    format!("test {}::{}_case_{n} ... ok ({} ms)\n", word(n / 500), word(n), n % 97).into()
}

/// Kinds of input: a name, how the text starts, and its nth unit.
pub const KINDS: &[(&str, &str, Unit)] = &[
    ("all errors", "", |n| {
        format!("src/{}.rs:{}:4: error: no field `{}`\n", word(n / 9), n % 999, word(n)).into()
    }),
    ("short errors", "", |n| format!("error {}\n", n % 10).into()),
    ("newlines", "", |_| vec![b'\n'; 4096]),
    ("tiny lines", "", |n| format!("{n}\n").into()),
    ("one line", "", |n| format!("{} ", word(n)).into()),
    ("escapes", "", |_| b"\x1b[0m".repeat(1024)),
    ("heavy colour", "", |n| format!("\x1b[1;32mok\x1b[0m \x1b[2mcase \x1b[33m{n}\x1b[0m\n").into()),
    ("progress frames", "", |n| format!("\rfetching {n}").into()),
    ("CJK", "", |n| format!("第{n}项检查已经完成，没有发现任何问题。\n").into()),
    ("base64", "", |n| letters(n, b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 76)),
    ("invalid bytes", "", |_| vec![0xff; 4096]),
    ("random bytes", "", |n| scramble(n).to_le_bytes().into()),
    ("deep JSON", "", |_| vec![b'['; 4096]),
    ("JSON rows", "[", |n| {
        format!(r#"{{"id":{n},"name":"{}","tags":["a","b"],"ok":true}},"#, word(n)).into()
    }),
    ("paths", "", |n| format!("./{}/{}/{}.rs\n", word(n / 50_000), word(n / 40), word(n)).into()),
    ("matches", "", |n| format!("src/{}.rs:{}:    let {} = 1;\n", word(n / 40), n % 40 + 1, word(n)).into()),
    ("diff", "", |n| {
        format!("--- a/{0}\n+++ b/{0}\n@@ -1,20 +1,21 @@\n{1}+{n}\n", word(n), " unchanged text\n".repeat(20))
            .into()
    }),
];

/// Writes a log of `bytes`: the file in `$TIDEGATE_BENCH_LOG` again and again, or else a made-up one.
pub fn write_log(path: &Path, bytes: usize) {
    match std::env::var_os("TIDEGATE_BENCH_LOG").map(|path| std::fs::read(path).unwrap()) {
        Some(log) => write(path, bytes, "", |_| log.clone()),
        None => write(path, bytes, "", plain),
    }
}

/// Writes `start`, then units up to `bytes` in all.
pub fn write(path: &Path, bytes: usize, start: &str, mut unit: impl FnMut(u64) -> Vec<u8>) {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path).unwrap());
    let (mut left, mut next, mut n) = (bytes, start.as_bytes().to_vec(), 0);
    while left > 0 {
        next.truncate(left);
        file.write_all(&next).unwrap();
        left -= next.len();
        (next, n) = (unit(n), n + 1);
    }
    file.flush().unwrap();
}
