//! What passes byte for byte, and as it comes.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use tidegate::{NOTICE_START, Usage};
use tidegate_gateway::Ending;

use crate::rig::{Gateway, Message, Raw, chunk, expect, log, scratch, send, settled, write};

pub const CHAT: &str = "/v1/chat/completions";
pub const HELLO: &[u8] =
    br#"{ "model":"m", "max_tokens":100, "messages":[{"role":"user","content":"h\u00e9"}], "new":1e400 }"#;
pub const STREAMED: &[u8] =
    br#"{"stream":true,"max_tokens":1000,"messages":[{"role":"user","content":"Hi."}]}"#;
pub const WORD: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"one two three\"}}]}\r\n\r\n";
pub const STOP: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\r\n\r\n";
const USAGE: &str = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":70,\"completion_tokens\":3}}\r\n\r\n";
pub const DONE: &str = "data: [DONE]\r\n\r\n";
const REPLY: &[u8] =
    br#"{"choices":[{"message":{"content":"Hi."}}], "usage":{"prompt_tokens":70,"completion_tokens":3}}"#;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

#[test]
fn bodies_headers_paths_and_replies_pass_as_they_are() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &format!("{}/base/", upstream.url), "--budget 1M");
    let headers = "x-new: a\r\nx-new: b\r\nconnection: x-hop\r\nx-hop: 1\r\nx-tidegate-run: r\r\nsec-fetch-mode: cors\r\n";
    let flood = json!({"messages": [{"role": "tool", "content": log(3000)}]}).to_string();
    for (path, body) in [
        ("/v1/chat/completions?a=%2F&b", HELLO),
        ("/v1/messages/count_tokens", flood.as_bytes()),
        (CHAT, b"\xff no JSON"),
    ] {
        let [sent, got] = upstream.relay(&gateway, (path, headers, body), "200 OK\r\nx-request-id: 7", REPLY);
        assert!(sent.head.starts_with(&format!("post /base{} http", path.to_lowercase())));
        assert!(
            sent.head.contains("x-new: a\r\nx-new: b")
                && !sent.head.contains("x-hop")
                && !sent.head.contains("tidegate-run")
        );
        assert_eq!((&*sent.body, &*got.body, got.header("x-request-id")), (body, REPLY, Some("7")));
    }
    let usages: Vec<_> = settled(home.path(), 2).iter().map(|exchange| exchange.usage).collect();
    assert_eq!(usages, [Usage::new(70, 3); 2]);
}

#[test]
fn errors_and_redirects_pass_cost_nothing_and_are_not_followed() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 1M");
    for head in
        ["429 Slow\r\nretry-after: 3".to_owned(), format!("307 Go\r\nlocation: {}/other", upstream.url)]
    {
        let [_, got] = upstream.relay(&gateway, (CHAT, "", HELLO), &head, REPLY);
        assert!(
            got.head.contains(&head[..3])
                && got.head.contains(head.lines().nth(1).unwrap())
                && got.body == REPLY
        );
    }
    assert!(
        upstream.is_idle()
            && settled(home.path(), 2).iter().all(|one| (one.ending, one.charged.0) == (Ending::Failed, 0))
    );
}

#[test]
fn a_stream_is_not_held_back_and_the_usage_that_we_asked_for_is_kept_from_the_client() {
    let asks = br#"{"stream":true,"stream_options":{"include_usage":true},"max_tokens":9,"messages":[]}"#;
    for (flags, body, is_hidden) in
        [("--budget 1M", STREAMED, true), ("--budget 1M", asks, false), ("", STREAMED, false)]
    {
        let (home, upstream) = (scratch(), Raw::start());
        let gateway = Gateway::start(home.path(), &upstream.url, flags);
        let mut client = send(&gateway.address, "POST", CHAT, "", body).unwrap();
        let (request, mut stream) = upstream.next();
        assert_eq!(request.body != body, is_hidden);
        write(&mut stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n");
        Message::head(&mut client).unwrap();
        for piece in [": ping\n", &WORD[..20], &WORD[20..], STOP] {
            write(&mut stream, piece);
            expect(&mut client, piece);
        }
        [&USAGE[..30], &USAGE[30..], DONE].into_iter().for_each(|piece| write(&mut stream, piece));
        expect(&mut client, &format!("{}{DONE}", if is_hidden { "" } else { USAGE }));
        drop(stream);
        assert_eq!(
            (chunk(&mut client), settled(home.path(), 1)[0].usage),
            (Some(Vec::new()), Usage::new(70, 3))
        );
    }
}

#[test]
fn a_stream_without_usage_is_charged_our_own_count_however_long() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 1M --max-answer-bytes 1KiB");
    let mut client = send(&gateway.address, "POST", CHAT, "", STREAMED).unwrap();
    drop(upstream.stream(&format!("{}{STOP}{DONE}", WORD.repeat(100))));
    Message::read(&mut client).unwrap();
    let exchange = &settled(home.path(), 1)[0];
    assert!(
        exchange.estimated && exchange.usage.input.0 > 0 && (200..=300).contains(&exchange.usage.output.0),
        "{exchange:?}"
    );

    let long = [REPLY, &[b' '; 1024]].concat();
    assert_eq!(upstream.relay(&gateway, (CHAT, "", HELLO), "200 OK", &long)[1].body, long);
    assert!(settled(home.path(), 2).iter().all(|exchange| exchange.estimated));
}

#[test]
fn compressed_requests_are_read_and_compressed_replies_are_metered() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 1M");
    let flood = json!({"max_tokens": 9, "messages": [{"role": "tool", "content": log(2000)}]}).to_string();
    for (name, pack) in [("zstd", zstd as fn(&[u8]) -> Vec<u8>), ("GZIP", gzip)] {
        let headers = format!("content-encoding: {name}\r\naccept-encoding: br, gzip\r\n");
        let [sent, got] = upstream.relay(
            &gateway,
            (CHAT, &headers, &pack(HELLO)),
            "200 OK\r\ncontent-encoding: gzip",
            &gzip(REPLY),
        );
        assert_eq!(
            (&sent.body, sent.header("accept-encoding"), got.body),
            (&pack(HELLO), Some("gzip"), gzip(REPLY))
        );
        let [sent, _] = upstream.relay(&gateway, (CHAT, &headers, &pack(flood.as_bytes())), "200 OK", REPLY);
        assert!(sent.text().contains(NOTICE_START) && sent.header("content-encoding").is_none());
    }
    assert!(settled(home.path(), 4).iter().all(|exchange| exchange.usage == Usage::new(70, 3)));
}
