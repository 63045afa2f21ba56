//! What passes unchanged, what is added, and what is refused.

use serde_json::{Value, json};

use crate::link::{Link, NOTICE, count, eventually, id_in, request, rows, shown, text};

#[test]
fn all_else_passes_byte_for_byte_and_in_order() {
    let mut link = Link::new(&[]);
    let large = json!(rows(20_000));
    let from_host = [
        r#"{"id": 18446744073709551617, "method":"tools/call","params":{"name":"t","_meta":{"progressToken":1.50}},"x":1e400}"#,
        r#"{"jsonrpc":"2.0","id":"\u0061","method":"vendor/unknown"}"#,
        r#"{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"asks"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":9}}"#,
        &format!(r#"{{"jsonrpc":"2.0","id":0,"result":{{"content":[{{"type":"text","text":{large}}}]}}}}"#),
        "not JSON, which is the server's to refuse",
    ];
    from_host.iter().for_each(|line| link.proxy.host.send(line));
    assert_eq!(from_host.map(|_| link.server.line()), from_host);

    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let from_server = [
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1.50,"progress":1}}"#,
        &format!(
            r#"{{"jsonrpc":"2.0","id":"a","method":"sampling/createMessage","params":{{"x":{large}}}}}"#
        ),
        &format!(r#"{{"jsonrpc":"2.0","id":"a","result":{{"content":[{{"type":"text","text":{large}}}]}}}}"#),
        &format!(
            r#"{{"jsonrpc":"2.0","id":5,"result":{{"resultType":"input_required","requestState":{large}}}}}"#
        ),
        &format!(
            r#"{{ "result": {{"z": {deep}, "content": [{{"text":"\u001b[1m\r","type":"text"}}, {{"type":"new"}}], "_meta": {{"k": {large}}}}}, "id": 18446744073709551617, "jsonrpc":"2.0"}}"#
        ),
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}"#,
    ];
    for line in from_server {
        link.server.send(line);
        assert!(link.proxy.host.line() == line, "{line:.80}");
    }
}

#[test]
fn junk_goes_to_the_log_and_the_link_goes_on() {
    let mut link = Link::new(&[]);
    link.proxy.host.send(request(1, "ping", json!({})));
    link.server.line();
    link.server.write(b"listening...\n\n\xff\xfe\n[1, 2]\n{\"level\":\"info\",\"id\":1}\n42\n");
    link.server.write("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\r\n".as_bytes());
    assert_eq!(link.proxy.host.line(), r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    let log = link.proxy.log();
    assert!(log.starts_with("tidegate: the server wrote what is no MCP message: listening...\n"), "{log}");
    assert_eq!(log.lines().count(), 5, "{log}");
}

#[test]
fn an_answer_that_is_not_json_fails_its_call_and_is_saved() {
    let mut link = Link::new(&[]);
    link.proxy.host.send(request(1, "tools/call", json!({"name": "t"})));
    link.server.line();
    let answer = r#"{"jsonrpc": "2.0", "result": {"structuredContent": {"mean": NaN}}, "id": 1}"#;
    link.server.send(answer);
    let error = link.proxy.host.json()["error"]["message"].take();
    assert!(error.as_str().unwrap().starts_with("tidegate: the server's answer is not JSON"), "{error}");
    assert_eq!(link.proxy.saved(id_in(error.as_str().unwrap())), answer.as_bytes());
}

#[test]
fn a_message_past_the_limit_fails_that_one_call() {
    let mut link = Link::new(&["--max-message-bytes", "64KiB"]);
    let large = rows(10_000);
    for id in 1..=3 {
        link.proxy.host.send(request(id, "tools/call", json!({"name": "t"})));
        link.server.line();
    }
    // The error does not wait for the end of the line.
    link.server.write(format!(r#"{{"id":2,"result":{{"x":{}"#, json!(large)).as_bytes());
    insta::assert_snapshot!(link.proxy.host.line(), @r#"{"jsonrpc":"2.0","id":2,"error":{"code":-32603,"message":"tidegate: the server's message is over 64 KiB (max_message_bytes) and was dropped; ask for less at a time"}}"#);
    link.server.send("}}");
    link.server.send(format!(r#"{{"result":{{"id":1,"x":{}}},"id":3}}"#, json!(large)));
    assert_eq!(link.proxy.host.json()["id"], 3);
    link.server.send(json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    assert_eq!(link.proxy.host.json()["result"], json!({}));

    let refused = |answer: Value, id: u64| {
        assert!(answer["id"] == id && answer["error"].to_string().contains("max_message_bytes"), "{answer}");
    };
    link.proxy.host.send(request(4, "tools/call", json!({"name": large})));
    refused(link.proxy.host.json(), 4);
    link.server.send(request(5, "sampling/createMessage", json!({"x": large})));
    refused(link.server.json(), 5);
    link.proxy.host.send(json!({"jsonrpc": "2.0", "id": 6, "result": {"x": large}}));
    refused(link.server.json(), 6);
    link.server.send(json!({"jsonrpc": "2.0", "method": "notifications/message", "params": large}));
    eventually(|| link.proxy.log().contains("max_message_bytes").then_some(()));
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}, "new": 1})
}

#[test]
fn recall_is_listed_once_and_only_exempt_tools_keep_their_output_schema() {
    let mut link = Link::new(&["--exempt", "whole"]);
    let first = link.result("tools/list", json!({}), &json!({"tools": [tool("recall")], "nextCursor": "2"}));
    assert_eq!(first["tools"][0], json!({"name": "recall", "inputSchema": {"type": "object"}, "new": 1}));
    assert_eq!((first["tools"].as_array().unwrap().len(), &first["nextCursor"]), (2, &json!("2")));
    insta::assert_snapshot!(format!("{:#}", first["tools"][1]));
    let last = json!({"tools": [tool("whole")], "ttlMs": 5});
    assert_eq!(link.result("tools/list", json!({"cursor": "2"}), &last), last);
}

#[test]
fn a_tool_with_our_very_name_can_still_be_called() {
    let mut link = Link::new(&[]);
    let ours = link.result("tools/list", json!({}), &json!({"tools": []}))["tools"][0]["name"].take();
    let ours = ours.as_str().unwrap();
    let theirs = [ours.to_owned(), format!("{ours}_")];
    let page = link.result(
        "tools/list",
        json!({"cursor": "2"}),
        &json!({"tools": theirs.each_ref().map(|name| tool(name))}),
    );
    for (listed, name) in page["tools"].as_array().unwrap().iter().zip(theirs) {
        assert_eq!(listed["name"], format!("{name}_"));
        link.proxy.host.send(request(2, "tools/call", json!({"name": listed["name"]})));
        assert_eq!(link.server.json()["params"]["name"], name);
    }
}

#[test]
fn a_server_without_tools_gets_recall_too() {
    let mut link = Link::new(&[]);
    let hello = link.result("server/discover", json!({}), &json!({"capabilities": {"resources": {}}}));
    assert_eq!(hello["capabilities"], json!({"resources": {}, "tools": {}}));
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let unknown = json!({"error": {"code": -32601, "message": "Method not found"}});
    let listed = link.answer("tools/list", json!({"_meta": meta}), unknown)["result"].take();
    assert_eq!((&listed["resultType"], &listed["ttlMs"]), (&json!("complete"), &json!(0)));

    let call = json!({"name": listed["tools"][0]["name"], "arguments": {"id": "none"}, "_meta": meta});
    link.proxy.host.send(request(2, "tools/call", call));
    let result = link.proxy.host.json()["result"].take();
    assert_eq!((&result["isError"], &result["resultType"]), (&json!(true), &json!("complete")));
}

#[test]
fn neither_a_late_answer_nor_a_batch_gets_around_the_cap() {
    let mut link = Link::new(&[]);
    link.proxy.host.send(request(1, "tools/call", json!({"name": "t"})));
    link.proxy
        .host
        .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}));
    assert_eq!([link.server.json(), link.server.json()][1]["params"]["requestId"], 1);
    let answer = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": [text(rows(9000))]}});
    link.server.send(&answer);
    link.server.send(json!([answer]));
    for answer in [link.proxy.host.json(), link.proxy.host.json()[0].take()] {
        let shown = shown(&answer["result"]);
        assert!(shown.starts_with(NOTICE) && count(&shown) <= 10_000);
    }
}

#[test]
fn a_page_for_a_person_and_a_text_that_is_only_repeated_pass_whole() {
    let mut link = Link::new(&[]);
    let page = json!({"uri": "ui://clock/app", "mimeType": "text/html", "text": rows(9000)});
    let read = json!({"contents": [page]});
    assert_eq!(link.result("resources/read", json!({"uri": "ui://clock/app"}), &read), read);

    let (log, items) = (rows(700), json!({"items": (0..3000).collect::<Vec<_>>()}));
    assert!(count(&log) > 5000 && count(&items.to_string()) > 5000);
    for result in [
        json!({"content": [text("The clock."), {"type": "resource", "resource": page}]}),
        json!({"content": [text(&log)], "structuredContent": {"text": log, "lines": 700}}),
        json!({"content": [text(format!("{:#}", json!({"log": log})))], "structuredContent": {"log": log}}),
        json!({"content": [text(items.to_string())], "structuredContent": items}),
    ] {
        assert!(link.call("t", &result) == result, "{:.99}", result.to_string());
    }
    assert!(
        shown(&link.call("t", &json!({"content": [text(&log)], "structuredContent": items})))
            .contains(NOTICE)
    );
}

#[test]
fn what_providers_refuse_does_not_reach_the_host() {
    let mut link = Link::new(&[]);
    link.proxy.host.send(request(1, "tools/call", json!({"name": "t"})));
    link.server.line();
    let result = r#"{"content":[{"type":"text","text":"a\ud83d b\u0000"}],"structuredContent":{"k":"\udc00"},"_meta":{"k":"\u0000"}}"#;
    link.server.send(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#));
    let clean = json!({"content": [text("a\u{fffd} b␀")], "structuredContent": {"k": "\u{fffd}"}, "_meta": {"k": "\0"}});
    assert_eq!(link.proxy.host.json()["result"], clean);
}

#[test]
fn an_answer_is_found_in_stray_text_and_across_lines() {
    let mut link = Link::new(&[]);
    let answer = |id: usize| json!({"jsonrpc": "2.0", "id": id, "result": {"content": [text("a } \" {")]}});
    let printed = [
        format!("50% {{done}} {}", answer(0)),
        format!("{}bye", answer(1)),
        format!("{{\nstray\n{}", answer(2)),
        format!("working... {:#}", answer(3)),
        format!("{:#}", answer(4)).replace("  ", ""),
    ];
    for (id, printed) in printed.iter().enumerate() {
        link.proxy.host.send(request(id, "tools/call", json!({"name": "t"})));
        link.server.line();
        link.server.send(printed);
        assert_eq!(link.proxy.host.json(), answer(id), "{printed}");
    }
    link.proxy.host.send(request(9, "tools/call", json!({"name": "t"})));
    link.server.line();
    link.server.send(r#"log {"jsonrpc":"2.0","id":9,"result":{"content":[{"type":"te"#);
    assert!(link.proxy.host.json()["error"]["message"].as_str().unwrap().contains("is not JSON"));
}

#[test]
fn a_recall_or_a_large_result_that_is_stuck_holds_up_no_other_call() {
    let mut link = Link::new(&[]);
    let cut = shown(&link.call("t", &json!({"content": [text(rows(9000))]})));
    let store = link.proxy.path("store");
    // Opening a FIFO blocks, and so does saving while the store is locked.
    let fifo = store.join("outputs").join(id_in(&cut));
    std::fs::remove_file(&fifo).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let usage = std::fs::File::open(store.join("usage")).unwrap();
    usage.lock().unwrap();

    let recall = cut.split(' ').find(|word| word.ends_with("_recall")).unwrap();
    link.proxy.host.send(request(
        10,
        "tools/call",
        json!({"name": recall, "arguments": {"id": id_in(&cut)}}),
    ));
    link.proxy.host.send(request(11, "tools/call", json!({"name": "t"})));
    link.server.line();
    link.server.send(json!({"jsonrpc": "2.0", "id": 11, "result": {"content": [text(rows(9000))]}}));
    let small = json!({"content": [text("quick")]});
    assert_eq!(link.call("t", &small), small);
    drop(usage);
    assert_eq!(link.proxy.host.json()["id"], 11);
    drop(std::fs::File::create(fifo));
    assert_eq!(link.proxy.host.json()["id"], 10);
}
