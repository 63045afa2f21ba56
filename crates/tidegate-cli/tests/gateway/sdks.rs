//! The providers' own SDKs, and the Vercel AI SDK. `crates/tidegate-gateway/clients/run` installs them and runs these.

use std::process::Command;

use tidegate::NOTICE_START;
use tidegate_protocols::Api;
use tidegate_protocols::scripted::Scripted;

use crate::agent::{assert_paced, reader};
use crate::rig::{Gateway, scratch};

fn is_paced_whole_and_streamed(program: &str, script: &str) {
    for api in Api::ALL {
        let (home, model) = (scratch(), Scripted::serve(reader(1)).unwrap());
        let gateway = Gateway::start(home.path(), &model.url(), "--budget 150k");
        let mut client = Command::new(program);
        client.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home.path());
        client.arg(format!("{}/../tidegate-gateway/clients/{script}", env!("CARGO_MANIFEST_DIR")));
        let output = client.args([api.name(), &format!("http://{}", gateway.address)]).output().unwrap();
        let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert_eq!(printed, "My report. 402\n".repeat(2), "{api}: {errors:.3000}");
        for (task, streams) in [("whole", false), ("streamed", true)] {
            let requests: Vec<_> =
                model.requests().into_iter().filter(|request| request.task == task).collect();
            assert_paced(&requests);
            assert!(
                requests.iter().all(|request| request.streams == streams)
                    && requests[1].written.contains(NOTICE_START)
            );
            assert!(requests.iter().map(|request| request.input.0).sum::<u64>() <= 150_000);
        }
    }
}

#[test]
#[ignore = "needs the SDKs"]
fn python() {
    is_paced_whole_and_streamed("python3", "agent.py");
}

#[test]
#[ignore = "needs the SDKs"]
fn vercel() {
    is_paced_whole_and_streamed("node", "agent.mjs");
}
