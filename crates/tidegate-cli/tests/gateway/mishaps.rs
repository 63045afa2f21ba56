//! Clients, upstreams and accounts that fail, and what an operator relies on.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use tidegate_gateway::Ending;
use tidegate_protocols::Api;
use tidegate_protocols::scripted::{Request, Scripted, Step};

use crate::agent::{Agent, Went, reader};
use crate::passing::{CHAT, DONE, HELLO, STOP, STREAMED, WORD, gzip, zstd};
use crate::rig::{
    Gateway, Message, Raw, connect, eventually, expect, is_closed, scratch, send, settled, tidegate, write,
};

#[test]
fn a_client_that_hangs_up_cancels_its_request_and_is_charged_for_what_it_used() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 1M");
    let client = send(&gateway.address, "POST", CHAT, "x-tidegate-run: r\r\n", STREAMED).unwrap();
    let mut waiting = upstream.next().1;
    drop(client);
    assert!(is_closed(&mut waiting));
    settled(home.path(), 1);

    let mut client = send(&gateway.address, "POST", CHAT, "x-tidegate-run: r\r\n", STREAMED).unwrap();
    let mut stream = upstream.stream(WORD);
    Message::head(&mut client).unwrap();
    expect(&mut client, WORD);
    drop(client);
    assert!(is_closed(&mut stream));
    let charges: Vec<_> = settled(home.path(), 2)
        .iter()
        .map(|one| (one.ending, one.usage.input.0 > 0, one.usage.output.0))
        .collect();
    assert_eq!(charges, [(Ending::Interrupted, true, 0), (Ending::Interrupted, true, 3)]);
}

#[test]
fn a_report_that_failed_can_be_asked_for_again() {
    let has_failed = AtomicBool::new(false);
    let script = move |request: &Request| match request.may_call || has_failed.swap(true, Ordering::SeqCst) {
        true => reader(200)(request),
        false => Step::error(529, "Overloaded."),
    };
    let (home, model) = (scratch(), Scripted::serve(script).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 50k");
    let mut agent = Agent::new(Api::Anthropic, "Read.");
    while matches!(agent.step(&gateway.address), Went::Called) {}
    let failed = model.last_request().unwrap();
    assert_eq!(agent.finish(&gateway.address), "My report.");
    assert_eq!(failed.body["messages"], model.last_request().unwrap().body["messages"]);
}

#[test]
fn an_upstream_that_is_down_silent_or_breaks_off_is_not_hidden() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 1M");
    let mut client = send(&gateway.address, "POST", "/v1/messages", "", HELLO).unwrap();
    drop(upstream.next());
    let got = Message::read(&mut client).unwrap();
    assert_eq!(
        (got.status(), &got.json()["type"], settled(home.path(), 1)[0].charged.0),
        (502, &"error".into(), 0)
    );

    let mut client = send(&gateway.address, "POST", CHAT, "", STREAMED).unwrap();
    write(
        &mut upstream.next().1,
        &format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{WORD}\r\n", WORD.len()),
    );
    Message::head(&mut client).unwrap();
    expect(&mut client, WORD);
    assert_eq!(crate::rig::chunk(&mut client), None);

    assert_eq!(
        Gateway::start(home.path(), &upstream.url, "--request-timeout 100ms").post(CHAT, "", HELLO).status(),
        504
    );
}

#[test]
fn a_body_over_the_limit_gets_413_whether_declared_chunked_or_compressed() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--max-request-bytes 100KiB");
    let large = vec![b' '; 4 << 20];
    for (headers, body) in [
        ("", large.clone()),
        ("content-encoding: gzip\r\n", gzip(&large)),
        ("content-encoding: zstd\r\n", zstd(&large)),
    ] {
        let got = gateway.post(CHAT, headers, body);
        assert!(got.status() == 413 && got.text().contains("max_request_bytes"));
    }
    for rest in [
        "content-length: 9999999999\r\n\r\n".to_owned(),
        format!("transfer-encoding: chunked\r\n\r\nffffff\r\n{}", " ".repeat(200_000)),
    ] {
        let mut client = connect(&gateway.address).unwrap();
        write(&mut client, &format!("POST {CHAT} HTTP/1.1\r\n{rest}"));
        assert_eq!(Message::read(&mut client).unwrap().status(), 413);
    }
    assert!(upstream.is_idle());
}

#[test]
fn a_body_that_is_not_understood_passes_only_while_the_budget_lasts() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 30k");
    upstream.relay(
        &gateway,
        (CHAT, "", b"[1"),
        "200 OK",
        br#"{"usage": {"prompt_tokens": 29000, "completion_tokens": 900}}"#,
    );
    assert_eq!(gateway.post(CHAT, "", "[1").status(), 402);
}

#[test]
fn slow_clients_are_cut_off_and_hold_nobody_up() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--client-timeout 2s --budget 1M");
    let begin = |text: &str| {
        let mut client = connect(&gateway.address).unwrap();
        write(&mut client, text);
        client
    };
    let mut silent = begin("POST /v1");
    let stalled: Vec<_> = (0..40)
        .map(|_| begin(&format!("POST {CHAT} HTTP/1.1\r\ncontent-length: 999999\r\n\r\n{{")))
        .collect();
    upstream.relay(&gateway, ("/v1/files", "", &[b'x'; 100_000]), "200 OK", b"");
    assert!(
        stalled.into_iter().all(|mut client| Message::read(&mut client).unwrap().status() == 408)
            && is_closed(&mut silent)
    );

    let _deaf = send(&gateway.address, "POST", CHAT, "", STREAMED).unwrap();
    let (mut stream, padding) = (upstream.stream(WORD), format!(": {}\n", "x".repeat(60_000)));
    while stream.get_mut().write_all(padding.as_bytes()).is_ok() {}
    assert_eq!(settled(home.path(), 1)[0].ending, Ending::Interrupted);
}

#[test]
fn web_pages_are_refused_and_websockets_sent_back_to_http() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "");
    for header in
        ["origin: https://example.com\r\n", "sec-fetch-site: cross-site\r\n", "host: example.com:80\r\n"]
    {
        assert_eq!(
            (gateway.post(CHAT, header, HELLO).status(), gateway.get("/metrics", header).status()),
            (403, 403)
        );
    }
    assert!(
        gateway
            .get("/v1/responses", "connection: upgrade\r\nupgrade: WebSocket\r\n")
            .head
            .starts_with("http/1.1 426")
    );
    assert!(upstream.is_idle());
}

#[test]
fn without_accounts_a_budget_gets_503_until_they_are_back_and_no_budget_goes_on() {
    let (home, upstream) = (scratch(), Raw::start());
    std::fs::write(home.path().join("store"), "a file in the way").unwrap();
    let [metered, free] = ["--budget 1M", ""].map(|flags| Gateway::start(home.path(), &upstream.url, flags));
    assert_eq!(
        [metered.post(CHAT, "", HELLO), metered.post(CHAT, "", "?"), metered.get("/healthz", "")]
            .map(|got| got.status()),
        [503; 3]
    );
    assert!(upstream.is_idle());
    assert_eq!(upstream.relay(&free, (CHAT, "", HELLO), "200 OK", b"{}")[1].status(), 200);
    std::fs::remove_file(home.path().join("store")).unwrap();
    assert_eq!(
        [&upstream.relay(&metered, (CHAT, "", HELLO), "200 OK", b"{}")[1], &metered.get("/healthz", "")]
            .map(Message::status),
        [200; 2]
    );
    let metrics = metered.get("/metrics", "");
    for line in [
        "requests_total 3",
        r#"responses_total{code="503",by="gateway"} 2"#,
        "account_failures_total 2",
        "admission_seconds_count 3",
    ] {
        assert!(metrics.text().contains(&format!("\ntidegate_gateway_{line}\n")), "{}", metrics.text());
    }
}

#[test]
fn a_lease_outlasts_a_long_stream_and_a_killed_gateways_request_is_charged_when_it_ends() {
    let (home, upstream) = (scratch(), Raw::start());
    let start = || Gateway::start(home.path(), &upstream.url, "--budget 1200 --lease-time 3s");
    let (first, second, run) = (start(), start(), "x-tidegate-run: r\r\n");
    let _client = send(&first.address, "POST", CHAT, run, STREAMED).unwrap();
    let _stream = upstream.stream(WORD);
    std::thread::sleep(std::time::Duration::from_secs(4));
    let accounts = tidegate_accounts::Embedded::open(
        &tidegate::Home::at(home.path().join("store")),
        crate::rig::PATIENCE,
    )
    .unwrap();
    let name = tidegate_accounts::Accounts::runs(&accounts, 1).unwrap().remove(0).0;
    assert_eq!(tidegate_accounts::Run::read(&accounts, &name).unwrap().unwrap().pool.spent().tokens.0, 0);
    drop(first);
    let refused = second.post(CHAT, run, STREAMED);
    assert!(refused.status() == 402 && refused.text().contains("of the 194 left"), "{}", refused.text());
}

#[test]
fn sigterm_takes_no_more_requests_and_lets_streams_end_within_the_grace() {
    for (flags, is_let_end) in [("", true), ("--shutdown-grace 100ms", false)] {
        let (home, upstream) = (scratch(), Raw::start());
        let mut gateway = Gateway::start(home.path(), &upstream.url, flags);
        let mut client = send(&gateway.address, "POST", CHAT, "", STREAMED).unwrap();
        let (mut stream, _idle) = (upstream.stream(WORD), connect(&gateway.address));
        Message::head(&mut client).unwrap();
        expect(&mut client, WORD);
        gateway.terminate();
        eventually(|| connect(&gateway.address).err());
        if is_let_end {
            write(&mut stream, &format!("{STOP}{DONE}"));
            expect(&mut client, &format!("{STOP}{DONE}"));
            drop(stream);
        }
        assert!(gateway.child.wait().unwrap().success());
        assert_eq!(
            settled(home.path(), 1)[0].ending,
            if is_let_end { Ending::Text } else { Ending::Interrupted }
        );
    }
}

#[test]
fn senseless_flags_are_refused_with_their_cause() {
    for (flags, cause) in [
        ("--listen 0", "--upstream"),
        ("--listen 0 --upstream 127.0.0.1:9", "http://"),
        ("--listen 0 --upstream http://127.0.0.1:9/?key=secret", "no query"),
        ("--listen nowhere --upstream http://127.0.0.1:9", "cannot listen"),
        ("--upstream http://127.0.0.1:9 --budget $2 -- true", "price"),
        ("--upstream http://127.0.0.1:9 --budget 1M --child-budget $2 -- true", "cannot lend dollars"),
        ("--upstream http://127.0.0.1:9 --context-window 9k -- true", "no effect"),
    ] {
        let output = tidegate(scratch().path())
            .arg("gateway")
            .args(flags.split(' '))
            .current_dir("/")
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && said.contains(cause) && !said.contains("secret"),
            "{flags}: {said}"
        );
    }
}
