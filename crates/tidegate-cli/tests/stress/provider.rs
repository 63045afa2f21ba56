//! A provider that stalls, drops its answers half way and returns junk.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tidegate_agent::Api;
use tidegate_agent::scripted::{Request, Scripted, Step};

use crate::desk::*;

const BUDGET: u64 = 60_000;
const RUNS: usize = 48;

/// The head and the body of one HTTP message.
fn receive(stream: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).map(|()| (head, body))
}

/// Replaces one value, at any depth, by one of another kind or size.
fn garble(value: &mut Value, dice: &mut Dice, spare_usage: bool) {
    let mut inner: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => {
            let fields = fields.iter_mut().filter(|(key, _)| !(spare_usage && key.starts_with("usage")));
            fields.map(|(_, value)| value).collect()
        }
        _ => Vec::new(),
    };
    if !inner.is_empty() && dice.below(8) > 0 {
        return garble(inner.swap_remove(dice.below(inner.len())), dice, spare_usage);
    }
    let junk =
        json!([null, -1, i32::MAX, u64::MAX, 1e300, "", "\u{1b}[2J\0", [], {}, [null], "a b ".repeat(9000)]);
    *value = dice.pick(junk.as_array().unwrap());
}

/// Passes one request to `server`, and often spoils the answer.
fn spoil(mut client: &TcpStream, server: &str, dice: &mut Dice, true_usage: bool) -> io::Result<()> {
    let ((head, body), mut server) = (receive(client)?, TcpStream::connect(server)?);
    server.write_all(&[head.as_bytes(), &body].concat())?;
    let (head, mut body) = receive(&server)?;
    let (mut status, fault) = (head[9..12].to_owned(), dice.below(20));
    match fault {
        0 => body = (0..dice.below(100_000)).map(|_| dice.below(256) as u8).collect(),
        1 => body = "[".repeat(100_000).into(),
        2 => (status, body) = (dice.pick(&["429", "502", "302"]).into(), "<p>No.</p>".repeat(50_000).into()),
        3..9 => {
            let mut answer = serde_json::from_slice(&body)?;
            garble(&mut answer, dice, true_usage);
            body = answer.to_string().into();
        }
        _ => (),
    }
    let head = format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-type: application/json\r\n");
    let answer = [format!("{head}content-length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat();
    let part = &answer[..dice.below(answer.len())];
    match fault {
        9 => client.write_all(part),
        10 => client.write_all(part).and_then(|()| client.read(&mut [0]).map(drop)),
        11 => client.write_all(&answer[20..]),
        12 => {
            write!(client, "{head}\r\n")?;
            loop {
                client.write_all(b" ")?;
                thread::sleep(Duration::from_millis(50));
            }
        }
        _ => client.write_all(&answer),
    }
}

/// Serves for as long as the tests run, and gives the URL.
fn failing(server: &Scripted, seed: usize, true_usage: bool) -> String {
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.url().replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (at, client) in listener.incoming().flatten().enumerate() {
            let (server, mut dice) = (server.clone(), Dice((seed * 1000 + at) as u64));
            thread::spawn(move || spoil(&client, &server, &mut dice, true_usage));
        }
    });
    url
}

fn model(request: &Request) -> Step {
    match request.may_call && request.turn < 6 {
        true => Step::call("read", json!({"path": "rows.txt", "lines": format!("{}:", request.turn + 1)})),
        false => Step::say("The report."),
    }
}

#[test]
fn every_run_ends_with_a_report_and_within_its_caps() {
    let statuses = side_by_side(RUNS, |seed| {
        let (desk, server, api) = (Desk::new(), Scripted::serve(model).unwrap(), Api::ALL[seed % 4]);
        fs::write(desk.path("rows.txt"), rows(1, 1000)).unwrap();
        let true_usage = seed < RUNS / 2;
        let mut agent =
            desk.tidegate(&["agent", "--api", api.name(), "--model", "m", "--json", "-q", "Read."]);
        agent.args(["--base-url", &failing(&server, seed, true_usage), "--budget", &BUDGET.to_string()]);
        let output = finish(agent.args(["--request-timeout", "3s", "--max-retries", "3"]).spawn().unwrap());
        assert!(
            matches!(output.status.code(), Some(0 | 1)) && output.stderr.is_empty(),
            "{seed}: {output:?}"
        );

        let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
        let [report, reason] = ["report", "reason"].map(|key| outcome[key].as_str().unwrap());
        assert!(!report.is_empty() && tokens(report).max(tokens(reason)) <= CAP, "{seed}: {outcome}");
        assert!(!(report.to_owned() + reason).contains(['\0', '\x1b']), "{seed}: {outcome}");
        assert!(!true_usage || outcome["tokens_spent"].as_u64().unwrap() <= BUDGET, "{seed}: {outcome}");
        for result in server.requests().iter().flat_map(|request| &request.results) {
            assert!(tokens(result) <= CAP, "{seed}: {result}");
        }
        let log = finish(desk.tidegate(&["report"]).spawn().unwrap());
        assert!(log.status.success(), "{seed}: {log:?}");
        outcome["status"].as_str().unwrap().to_owned()
    });
    println!("{statuses:?}");
    assert!(["completed", "failed"].iter().all(|&status| statuses.contains(&status.into())), "{statuses:?}");
}
