//! Commands on which other tools gave a wrong result, overflowed or hid the evidence.

use serde_json::json;

use crate::Home;

#[test]
fn what_fits_is_the_commands_own_words_and_code() {
    let home = Home::new();
    for (text, code, stdout) in [
        ("echo 'launcher: compiler is not installed'; exit 2", 2, "launcher: compiler is not installed\n"),
        ("sh -c 'exit 37'", 37, ""),
        ("seq -f 'hit %g' 50000 | grep -c hit", 0, "50000\n"),
        ("seq 200000 >all; tail -n 1 all; head -n 100000 all | tail -n 1", 0, "200000\n100000\n"),
        ("printf 'All checks passed!\\r\\n\\tno newline'", 0, "All checks passed!\r\n\tno newline"),
    ] {
        let done = home.run("", text);
        assert_eq!((done.code, &*done.stdout, &*done.stderr), (code, stdout, ""), "{text}");
    }
    assert_eq!(
        home.sh("tidegate run -- printf '%s|' --json '$HOME' 'a b' -c").stdout,
        "--json|$HOME|a b|-c|"
    );
    assert_eq!(home.sh("echo piped | tidegate run cat").stdout, "piped\n");
    assert_eq!(home.run("--merge", "echo 1; echo 2 >&2; echo 3").stdout, "1\n2\n3\n");
    assert_eq!(home.sh("ls -A . tmp").stdout, ".:\nall\ntmp\n\ntmp:\n");
}

#[test]
fn floods_are_cut_flagged_and_keep_their_evidence() {
    let home = Home::new();
    for (text, kept) in [
        ("yes x | head -c 1000000", "500,000 times"),
        (
            "seq -f 'let value_%g = compute(input);' 120000",
            ":120000, --grep RE]\nlet value_1 = compute(input);\n",
        ),
        ("seq -f '  at frame_%g (lib.js)' 100000 >&2; exit 1", "frame_100000"),
        (
            "seq -f 'step %g ok' 30000; echo 'src/a.rs:9:4: error: mismatched types'; seq -f 'cleanup %g ok' 30000; exit 1",
            "error: mismatched types",
        ),
        ("seq -f %.0f 3000000; echo TRUE_LAST_LINE", "3000000\nTRUE_LAST_LINE\n"),
        ("printf x; printf '🚀%.0s' $(seq 60000); echo", "x🚀"),
        ("printf before; head -c 4096 /dev/zero; echo after", "4,096 bytes of binary data]\nafter\n"),
        ("seq 99999 | gzip -n | base64", ", --grep RE]\nH4sI"),
        ("printf '\\033[1;32mok\\033[0m \\033[2mcase %d\\033[0m\\n' $(seq 3000)", "\nok case 3000\n"),
        (
            "printf '\\rfetching %d/20000' $(seq 20000); printf '\\nerror: bad checksum\\r\\n'",
            "]\nfetching 20000/20000\nerror: bad checksum\n",
        ),
    ] {
        let done = home.run("", text);
        let all = format!("{}{}", done.stdout, done.stderr);
        assert!(all.starts_with("[tidegate truncated: true") && done.tokens() <= 10_000, "{text}");
        assert!(all.contains(kept) && !all.contains(['\0', '\x1b', '\r']), "{text}: {all}");
    }
}

#[test]
fn json_has_the_documented_fields() {
    let home = Home::new();
    let done = home.run("--json", "seq 100000; echo oops >&2; exit 101");
    let mut result = done.json();
    let (stdout, id) = (result["stdout"].take(), result["cuts"][0]["id"].take());
    let tokens = bpe_openai::o200k_base().count(&*format!("{}oops\n", stdout.as_str().unwrap()));
    assert!(done.code == 101 && result["duration_ms"].take().is_u64());
    let cut = json!({"stream": "stdout", "id": null, "total_bytes": 588_895, "total_lines": 100_000, "saved": "whole"});
    let expected = json!({"exit_code": 101, "termination_reason": "exited", "duration_ms": null, "truncated": true,
        "tokens": tokens, "stdout": null, "stderr": "oops\n", "cuts": [cut]});
    assert_eq!(result, expected);
    assert_eq!(home.sh(&format!("tidegate recall {id} --raw | cmp - <(seq 100000)")).code, 0);
    assert_eq!(home.sh("echo hi | tidegate cap --json").json()["stdout"], "hi\n");
}

#[test]
fn a_running_command_can_be_recalled_from_another_process() {
    let home = Home::new();
    let mut running = home
        .command("tidegate run -c 'seq 20000; until [ -e go ]; do sleep 0.05; done; echo end' >out")
        .spawn()
        .unwrap();
    let id = home.until("tidegate saved | grep running").stdout[..13].to_owned();
    home.until(&format!("tidegate recall {id} --tail 1 | grep -x 20000"));
    assert!(home.sh(&format!("tidegate recall {id} --grep end")).stdout.contains("still running"));
    assert_eq!(home.sh(&format!("tidegate recall {id} --raw")).code, 1);
    home.write("go", "");
    running.wait().unwrap();
    assert_eq!(home.sh("cat out").id(), id);
    assert_eq!(home.sh(&format!("tidegate recall {id} --grep end -C 1")).stdout, "20000-20000\n20001:end\n");
    assert!(home.sh("tidegate purge").stdout.starts_with("deleted 1 saved output,"));
    let gone = home.sh(&format!("tidegate recall {id}"));
    assert!(gone.code == 1 && gone.stderr.contains("Retrying is useless"));
}

#[test]
fn the_quota_holds_when_a_command_reads_the_store() {
    let home = Home::new();
    let text = "seq 200000; for i in $(seq 12); do cat .cache/tidegate/outputs/* 2>/dev/null | head -c 9000000; done";
    assert_eq!(home.run("--json --store-quota 5MB", text).json()["cuts"][0]["saved"], "partial");
    assert!(
        home.sh("cat .cache/tidegate/outputs/* | wc -c").stdout.trim().parse::<u64>().unwrap() <= 5_000_000
    );
}

#[test]
fn many_commands_share_one_store() {
    let home = Home::new();
    let done = home.sh("for i in $(seq 24); do (
            id=$(tidegate run -- seq $i 100000 | head -n 1 | grep -o 'recall [a-z0-9]*')
            tidegate $id --raw | cmp - <(seq $i 100000) && echo same
        ) & done; wait");
    assert_eq!(done.stdout, "same\n".repeat(24), "{}", done.stderr);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_output() {
    // The command's last act is to read its supervisor's peak.
    let flood =
        "seq 3000000; head -c 150000000 /dev/zero | tr '\\0' x; echo; grep VmHWM /proc/$PPID/status >peak";
    let home = Home::new();
    home.run("--max-saved-bytes 8MB", flood);
    let kib: u64 = home.sh("tr -dc 0-9 <peak").stdout.parse().unwrap();
    // A debug build's own code takes much of this.
    assert!(kib < 64_000, "{kib} KiB");
}
