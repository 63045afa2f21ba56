//! The worker's loop and a wide tree, through `tidegate agent`, against a scripted model in this process.

use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use tidegate::Tokens;
use tidegate_agent::Api;
use tidegate_agent::scripted::{Request, Scripted, Step};

use crate::bench::{Bench, figure, goal, ms, succeed};

const HISTORY: Tokens = Tokens(100_000);
const TURNS: usize = 60;
const RESUMES: usize = 9;
const CHILDREN: usize = 64;

fn write_files(bench: &Bench) {
    let line = |n| {
        format!("    let value_{n} = table.get(\"key {n}\").map_or(fallback, |entry| entry.weight * 3);\n")
    };
    std::fs::write(bench.folder().join("source.txt"), (0..20_000).map(line).collect::<String>()).unwrap();
    std::fs::write(bench.folder().join("small.txt"), "ok\n").unwrap();
}

fn page(request: &Request) -> Step {
    Step::call("read", json!({"path": "source.txt", "lines": format!("{}:20000", request.turn * 400 + 1)}))
}

fn agent(api: Api, server: &Scripted) -> String {
    format!("exec $TIDEGATE agent --json --quiet --api {api} --model m --base-url {} parent", server.url())
}

fn median(mut times: Vec<Duration>) -> f64 {
    let middle = times.len() / 2;
    ms(*times.select_nth_unstable(middle).1)
}

/// From the server's answer to the last byte of the next request: all of the loop, the tool call and the wire.
pub fn turn(bench: &Bench) {
    write_files(bench);
    for api in Api::ALL {
        let small_turns = Mutex::new(0);
        let server = Scripted::serve(move |request| {
            // Counted in o200k, so that every protocol carries the same text.
            if request.results.iter().map(|text| Api::OpenAiChat.tokenizer().count(text)).sum::<Tokens>()
                < HISTORY
            {
                return page(request);
            }
            let mut turns = small_turns.lock().unwrap();
            *turns += 1;
            if *turns > TURNS { Step::say("Done.") } else { Step::call("read", json!({"path": "small.txt"})) }
        })
        .unwrap();
        succeed(&mut bench.shell(&agent(api, &server)));
        let mut gaps: Vec<_> =
            server.requests().iter().filter_map(|it| Some(it.received - it.follows?)).collect();
        let small = gaps.split_off(gaps.len() - TURNS);
        goal(&format!("{api}: a turn on 100k tokens of history"), median(small), 2.0, "ms");
        figure(&format!("{api}: a turn that reads 10k tokens, on the way there"), median(gaps), "ms");
    }
}

/// From the start of `--resume` to the last byte of its first request, for a long history and a long transcript.
pub fn resume(bench: &Bench) {
    write_files(bench);
    for (pages, window) in [(10, "none"), (400, "200k")] {
        let server = Scripted::serve(move |request| match request.turn < pages {
            true => Step::call(
                "read",
                json!({"path": "source.txt", "lines": format!("{}:20000", request.turn * 40 + 1)}),
            ),
            false => Step::say("Done."),
        })
        .unwrap();
        let start = format!("{} --context-window {window}", agent(Api::OpenAiChat, &server));
        succeed(&mut bench.shell(&start));
        let again = format!("{start} --continue");
        let to_first_request = |_| {
            let began = Instant::now();
            succeed(&mut bench.shell(&again));
            server.last_request().unwrap().received - began
        };
        figure(
            &format!("resuming after {pages} pages of 10k tokens"),
            median((0..RESUMES).map(to_first_request).collect()),
            "ms",
        );
        goal("  its peak memory", bench.peak_mb(&again), 32.0, "MB");
    }
}

/// Every child reads until it holds `history`, and none ends before all do.
pub fn children(bench: &Bench) {
    write_files(bench);
    for history in [Tokens(10_000), HISTORY] {
        let together = Barrier::new(CHILDREN);
        let server = Scripted::serve(move |request| match (request.task.as_str(), request.turn) {
            ("parent", 0) => Step::calls("spawn", vec![json!({"task": "child"}); CHILDREN]),
            ("parent", _) => Step::say("Done."),
            _ if request.input < history => page(request),
            _ => {
                together.wait();
                Step::say("Done.")
            }
        })
        .unwrap();
        let began = Instant::now();
        let peak = bench.peak_mb(&agent(Api::OpenAiChat, &server));
        goal(&format!("{CHILDREN} children at once, {history} tokens of history each"), peak, 200.0, "MB");
        figure("  the whole run, the server's work included", began.elapsed().as_secs_f64(), "s");
    }
}
