//! 10,000 MCP calls in one session.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::Pid;
use serde_json::json;

use crate::desk::*;
use crate::session::Session;

/// After these, caches are filled and the allocator has seen every size.
const WARMING: usize = 2000;
const CALLS: usize = 10_000;
/// A leak of 200 bytes a call passes this.
const MOST_GROWTH_KIB: usize = 1500;

#[derive(Clone, Copy, Debug)]
struct Footprint {
    memory_kib: usize,
    threads: usize,
    descriptors: usize,
    /// Zombies too.
    children: usize,
}

impl Footprint {
    fn of(pid: u32) -> Self {
        let field = |status: &str, name: &str| -> Option<usize> {
            status.split_once(name)?.1.split_whitespace().next()?.parse().ok()
        };
        let own = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let all = fs::read_dir("/proc").unwrap().flatten();
        let all = all.filter_map(|process| fs::read_to_string(process.path().join("status")).ok());
        Self {
            memory_kib: field(&own, "RssAnon:").unwrap(),
            threads: field(&own, "Threads:").unwrap(),
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            children: all.filter(|status| field(status, "PPid:") == Some(pid as usize)).count(),
        }
    }
}

fn call(session: &mut Session, dice: &mut Dice, recall: &str, settle: impl Fn()) {
    let text = match dice.below(100) {
        0 => {
            let flood = session.call("exec", &json!({"cmd": "cat rows.txt"}));
            assert!(tokens(&flood) <= CAP, "{flood}");
            let id = &flood.split_once("recall ").unwrap().1[..13];
            session.call(recall, &json!({"id": id, "grep": "row 777$"}))
        }
        1 => {
            let id = session.ask("tools/call", json!({"name": "exec", "arguments": {"cmd": "sleep 200"}}));
            dice.pause(3000);
            let params = json!({"requestId": id});
            session.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
            // Commands that pile up on a loaded machine would look like growth.
            return settle();
        }
        2..5 => session.call("exec", &json!({"cmd": "echo row 777", "tty": dice.below(2) == 0})),
        5..10 => {
            let arguments = json!({"path": format!("missing-{}", dice.0)});
            session.ask("tools/call", json!({"name": dice.pick(&["read", "list"]), "arguments": arguments}));
            return assert_eq!(session.next()["result"]["isError"], true);
        }
        10..14 => {
            session.call("search", &json!({"pattern": format!("row 777$|{}", dice.0), "path": "rows.txt"}))
        }
        14..18 => {
            session.call(
                "write",
                &json!({"path": "a.py", "content": format!("def f{}(): 'row 777'\n", dice.0)}),
            );
            session.call("read", &json!({"path": "a.py", "symbol": format!("f{}", dice.0)}))
        }
        _ => session
            .call("read", &json!({"path": "rows.txt", "lines": format!("777:{}", 777 + dice.below(9))})),
    };
    assert!(text.contains("row 777") && tokens(&text) <= CAP, "{text}");
}

fn assert_steady(desk: &Desk, mut command: Command, processes: usize) {
    fs::write(desk.path("rows.txt"), rows(1, 1000)).unwrap();
    // With an arena for each thread, memory would follow the number of threads that chance has started.
    command.env("MALLOC_ARENA_MAX", "1");
    command.env("TIDEGATE_STORE_QUOTA", "1MiB").stderr(Stdio::inherit());
    let (mut session, mut dice) = (Session::open(command, "stress", "2025-06-18").0, Dice(9));
    let tools = session.ask("tools/list", json!({}));
    let tools = Some(session.next()).filter(|answer| answer["id"] == tools).unwrap();
    let mut names =
        tools["result"]["tools"].as_array().unwrap().iter().filter_map(|tool| tool["name"].as_str());
    let recall = names.rfind(|name| name.ends_with("recall")).unwrap();
    let (pid, server) = (session.server.id(), Pid::from_child(&session.server));
    let settle = || wait_until("the commands have ended", || desk.processes() == processes);
    let mut after = |calls: usize| {
        (0..calls / 100).for_each(|_| {
            watching(server, || (0..100).for_each(|_| call(&mut session, &mut dice, recall, settle)))
        });
        settle();
        Footprint::of(pid)
    };
    let (warm, last) = (after(WARMING), after(CALLS - WARMING));
    println!("after {WARMING} calls {warm:?}, after {CALLS} {last:?}");
    assert!(last.memory_kib <= warm.memory_kib + MOST_GROWTH_KIB, "{warm:?} became {last:?}");
    // A command that was just cancelled may still be on its way out, and idle threads end in their own time.
    wait_until("no more is held than before", || {
        let now = Footprint::of(pid);
        now.descriptors <= warm.descriptors && now.children <= warm.children && now.threads <= warm.threads
    });
    assert!(desk.stored_bytes() <= 1 << 20);
    drop(session);
    wait_until("no process is left", || desk.processes() == 0);
}

#[test]
fn the_server_does_not_grow() {
    let desk = Desk::new();
    assert_steady(&desk, desk.tidegate(&["mcp", "--allow", "exec,write"]), 1);
}

#[test]
fn the_proxy_does_not_grow() {
    let desk = Desk::new();
    // The server's cap is above its largest result, so the cuts are the proxy's.
    let server =
        [env!("CARGO_BIN_EXE_tidegate"), "mcp", "--allow", "exec,write", "--max-output-tokens", "20k"];
    assert_steady(&desk, desk.tidegate(&[&["proxy", "--"], &server[..]].concat()), 2);
}
