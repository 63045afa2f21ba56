//! Hook input: any payloads and transcript get no answer, or JSON with a bounded result and no permission.

#![no_main]

use std::{env, fs};

use serde_json::Value;
use tidegate::{Limits, Tokens};
use tidegate_fuzz::{SCRATCH, expand, fits};
use tidegate_hosts::Host;

const CAP: u64 = 300;

libfuzzer_sys::fuzz_target!(
    init: {
        let variables = ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "TMPDIR", "TIDEGATE_HOME", "CLAUDE_CODE_TMPDIR"];
        let scratch = SCRATCH.path();
        // SAFETY: no input has run yet, so no other thread reads the environment.
        unsafe {
            variables.iter().for_each(|name| env::set_var(name, scratch));
            env::remove_var("CLAUDE_ENV_FILE");
            env::set_var("TIDEGATE_MAX_OUTPUT_TOKENS", CAP.to_string());
            env::set_var("TIDEGATE_STORE_QUOTA", "16MiB");
        }
    },
    |input: &[u8]| {
        let [host, input @ ..] = input else { return };
        let (host, lines) = (Host::ALL[usize::from(*host) % Host::ALL.len()], expand(input));
        // Each line serves as a payload and as a record of the transcript.
        let _ = fs::remove_dir_all(SCRATCH.path());
        let transcript = SCRATCH.path().join("chats/talk.jsonl");
        fs::create_dir_all(SCRATCH.path().join("chats")).unwrap();
        fs::write(&transcript, &lines).unwrap();
        for line in lines.split(|&byte| byte == b'\n').take(8) {
            let mut payload = line.to_vec();
            // The hook must read no file but ours.
            if let Ok(Value::Object(mut fields)) = serde_json::from_slice(line) {
                fields.remove("agent_id");
                let ours = |path: &mut Value| *path = transcript.to_str().into();
                fields.entry("transcript_path").and_modify(ours);
                fields.entry("host_file").and_modify(ours);
                fields.get_mut("tool_response").and_then(|response| response.get_mut("persistedOutputPath")).map(ours);
                payload = Value::from(fields).to_string().into();
            } else if line.contains(&b'/') || line.trim_ascii_start().starts_with(b"[") {
                continue;
            }
            let Some(answer) = tidegate_hosts::hook(host, &payload[..]) else { continue };
            let answer: Value = serde_json::from_str(&answer).unwrap();
            let output = &answer["hookSpecificOutput"];
            assert!(answer.get("decision").or(output.get("permissionDecision")).is_none());
            // The plugins' hosts put their own words on a command's end after the result.
            if line.windows(4).any(|word| word == b"bash") {
                continue;
            }
            let result = &output["updatedToolOutput"];
            let limits = Limits { max_output_tokens: Tokens(CAP), ..Limits::default() };
            for text in [&answer["text"], &result[0]["text"], &result["stdout"]] {
                assert!(fits(text.as_str().unwrap_or_default(), &limits), "past its cap: {answer}");
            }
        }
    }
);
