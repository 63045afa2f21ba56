//! For each limit, a job that a low value changes.

use serde_json::{Value, json};
use tidegate_agent::scripted::{Request, Step};

use crate::drivers::Job;

pub struct Probe {
    pub value: &'static str,
    pub job: Job,
    /// Other flags that the job needs.
    pub flags: &'static str,
    pub sign: &'static str,
    /// Otherwise the limit has fired if the sign is gone.
    pub sign_means_fired: bool,
}

fn shows(value: &'static str, job: Job, sign: &'static str) -> Probe {
    Probe { value, job, flags: "", sign, sign_means_fired: true }
}

fn hides(value: &'static str, job: Job, sign: &'static str) -> Probe {
    Probe { sign_means_fired: false, ..shows(value, job, sign) }
}

fn call(tool: &'static str, arguments: Value) -> Job {
    Job::Calls(vec![(tool, arguments)])
}

fn reader(request: &Request) -> Step {
    match request.turn {
        0..2 if request.may_call => {
            Step::calls("read", [json!({"path": "flood.txt"}), json!({"path": "few.py"})])
        }
        _ => Step::say("Done."),
    }
}

pub fn wordy_child(request: &Request) -> Step {
    match (&*request.task, request.turn) {
        ("task", 0) => Step::calls("spawn", [json!({"task": "a"}), json!({"task": "b"})]),
        ("task", _) => Step::say("Done."),
        _ => Step::say("a long report\n".repeat(200)),
    }
}

fn after(seconds: u64, step: Step) -> Step {
    std::thread::sleep(std::time::Duration::from_secs(seconds));
    step
}

fn images(count: usize) -> Job {
    // A GIF of 20 by 20 pixels.
    let image =
        json!({"type": "image", "mimeType": "image/gif", "data": "R0lGODlhFAAUAAAAACwAAAAAAQABAAACAkQBADs="});
    Job::Proxied(json!({"content": vec![image; count]}))
}

pub fn of(limit: &str, subcommand: &str) -> Probe {
    const CUT: &str = "[tidegate truncated";
    const WARNED: &str = "[tidegate budget:";
    let with = |flags, probe| Probe { flags, ..probe };
    let cut_flood = |probe| with("--max-output-tokens=200", probe);
    let job = |second: Value, tool| {
        Job::Calls(vec![("exec", json!({"cmd": "sleep 1", "yield_time_ms": 100})), (tool, second)])
    };
    let outline = |path| call("read", json!({"path": path, "outline": true}));
    let wide_search = || call("search", json!({"pattern": "needle", "path": "wide.txt"}));
    match limit {
        "max_output_tokens" => shows("150", Job::Flood, CUT),
        "max_output_bytes" | "max_stream_bytes" => shows("600", Job::Flood, CUT),
        "tokenizer" => shows("gemini", Job::Flood, CUT),
        "token_ceiling" => shows("150", Job::Recall, CUT),
        "max_saved_bytes" | "store_quota" => cut_flood(shows("0", Job::Flood, "nothing was saved")),
        "store" if matches!(subcommand, "saved" | "purge" | "recall") => {
            shows("s3://bucket", Job::Shell("kf3xm9qa2dz7w"), "the shared store is unreachable")
        }
        "store" => cut_flood(shows("s3://bucket", Job::Flood, "| local: ")),
        "store_keep" if subcommand == "saved" => shows("1ms", Job::Recall, "nothing is saved"),
        "store_keep" if subcommand == "recall" => shows("1ms", Job::Recall, "nothing is saved"),
        "store_keep" => cut_flood(hides("1ms", Job::Flood, "the old output is kept")),

        "timeout" => shows("100ms", Job::Shell("sleep 1"), "timed out"),
        "kill_grace" if subcommand == "proxy" => {
            shows("20s", Job::Shell("trap '' TERM; sleep 4; echo last words >&2"), "last words")
        }
        "kill_grace" => with(
            "--timeout=500ms",
            shows("20s", Job::Shell("trap '' TERM; sleep 3; echo last words"), "last words"),
        ),
        "drain" => shows("20s", Job::Shell("(sleep 2; echo last words) &"), "last words"),
        "max_command_bytes" => shows("1000", Job::Shell("seq 5000; sleep 1"), "(max_command_bytes)"),
        "display_bytes_per_second" => hides("0", Job::Watched, "[tidegate: "),
        "yield_time" => shows("100ms", Job::Shell("sleep 1"), "still running"),
        "wait_time" => hides("1ms", job(json!({"job": "1"}), "wait"), "exit code 0"),
        "max_jobs" => shows("1", job(json!({"cmd": "true"}), "exec"), "(max_jobs)"),

        "max_outline_tokens" => shows("100", outline("few.py"), "to unfold a row"),
        "max_outline_bytes" => shows("100", outline("few.py"), "indented blocks"),
        "parse_time" => shows("0", outline("big.py"), "indented blocks"),
        "match_window" => hides("16", wide_search(), "xxxxxxxxxxxxxxxxxxxx"),
        "max_line_bytes" => shows("1KiB", wide_search(), "(max_line_bytes)"),
        "max_files" if subcommand == "search" => {
            shows("1", call("search", json!({"pattern": "def f1"})), "(max_files)")
        }
        "max_files" => shows("1", call("list", json!({"path": "many"})), "(max_files)"),
        "max_edit_bytes" => shows(
            "100",
            call("edit", json!({"path": "few.py", "old": "f89", "new": "g"})),
            "(max_edit_bytes)",
        ),

        "max_message_bytes" if subcommand == "proxy" => shows("4KiB", Job::Flood, "(max_message_bytes)"),
        "max_message_bytes" if subcommand == "agent" => with(
            "--mcp-config=mcp.json",
            shows("1KiB", call("mcp__own__list", json!({"path": "many"})), "(max_message_bytes)"),
        ),
        "max_message_bytes" => {
            shows("1KiB", call("list", json!({"glob": "x".repeat(2000)})), "(max_message_bytes)")
        }
        "max_media_bytes" => shows("10", images(1), "(max_media_bytes)"),
        "max_media_blocks" => shows("1", images(2), "(max_media_blocks)"),
        "max_image_side" => shows("10", images(1), "(max_image_side)"),

        "max_turn_tokens" => shows("1000", Job::Model(reader), CUT),
        "max_turn_calls" => shows("1", Job::Model(reader), "Not run"),
        "accounts" if subcommand == "report" => shows("postgres://127.0.0.1:9", Job::Flood, "cannot be used"),
        "accounts" => with(
            "--run=shared --budget=1M",
            shows("postgres://127.0.0.1:9?sslmode=x", Job::Flood, "sslmode must"),
        ),
        "lease_time" => with("--run=shared --budget=1M", shows("100ms", Job::Killed, "lost and charged")),
        "budget" => shows("40k", Job::Model(reader), CUT),
        "price" => shows("100,10,1000", Job::Model(cached), r#""cost_usd":0.029"#),
        "warn_at" => with("--budget=1M", shows("1%", Job::Model(reader), WARNED)),
        "context_window" => shows("16k", Job::Model(reader), "context tokens left"),
        "cached_weight" => shows("0%", Job::Model(cached), r#""tokens_spent":110"#),
        "max_reply_tokens" => shows("2000", Job::Model(reader), "reply within 2,000"),
        "max_steps" => shows("1", Job::Model(reader), "step_limit"),
        "max_time" => shows("200ms", call("exec", json!({"cmd": "sleep 2"})), r#""status":"timeout""#),
        "max_depth" => hides("0", Job::Model(wordy_child), "a long report"),
        "max_children" => shows("1", Job::Model(wordy_child), "max_children is 1"),
        "request_timeout" => with(
            "--max-retries=0",
            shows("100ms", Job::Model(|_| after(1, Step::say("Done."))), "request_timeout"),
        ),
        "max_retries" => shows("1", Job::Model(busy), "failed 2 times"),
        "max_answer_bytes" => with(
            "--max-retries=0",
            shows("1KiB", Job::Model(|_| Step::say("word ".repeat(900))), "(max_answer_bytes)"),
        ),
        other => panic!("{other} has no probe"),
    }
}

fn cached(_: &Request) -> Step {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}});
    let body = json!({"choices": [{"message": {"content": "Done."}}], "usage": usage}).to_string();
    Step::Raw { status: 200, headers: String::new(), body }
}

fn busy(_: &Request) -> Step {
    Step::Raw { status: 503, headers: "retry-after: 0\r\n".to_owned(), body: String::new() }
}
