//! A prefix of its own in the S3 server, and machines that use it.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub fn given(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this under .ci/servers"))
}

pub struct Bucket {
    pub prefix: String,
}

impl Bucket {
    pub fn new() -> Self {
        Self { prefix: format!("team/{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos()) }
    }

    pub fn url(&self) -> String {
        format!("s3://tidegate-test/{}", self.prefix)
    }

    pub fn machine(&self) -> Machine {
        let variables = [
            ("TIDEGATE_STORE", self.url()),
            ("AWS_ENDPOINT_URL", given("TEST_S3")),
            ("AWS_ACCESS_KEY_ID", given("TEST_S3_KEY")),
            ("AWS_SECRET_ACCESS_KEY", given("TEST_S3_SECRET")),
            ("AWS_METADATA_ENDPOINT", "http://127.0.0.1:9".to_owned()),
        ];
        Machine { home: TempDir::new().unwrap(), variables: variables.into() }
    }

    fn curl(&self, path: &str, arguments: &[&str]) -> String {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user"]);
        curl.arg(format!("{}:{}", given("TEST_S3_KEY"), given("TEST_S3_SECRET")));
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(arguments);
        succeeded(curl.arg(format!("{}/tidegate-test{path}", given("TEST_S3"))).output().unwrap())
    }

    /// Stores an object whose key is the prefix and `rest`.
    pub fn put(&self, rest: &str, text: &str) {
        self.curl(&format!("/{}{rest}", self.prefix), &["-X", "PUT", "--data-binary", text]);
    }

    /// The keys that start with the prefix, without it.
    pub fn keys(&self) -> Vec<String> {
        let listing = self.curl(&format!("?list-type=2&prefix={}", self.prefix.replace('/', "%2F")), &[]);
        let keys = listing.split("<Key>").skip(1).map(|rest| rest.split_once("</Key>").unwrap().0);
        let mut keys: Vec<_> = keys.map(|key| key[self.prefix.len()..].to_owned()).collect();
        keys.sort();
        keys
    }
}

pub struct Machine {
    home: TempDir,
    variables: Vec<(&'static str, String)>,
}

pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{:?}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

impl Machine {
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Shell text, with `tidegate` on the path.
    pub fn shell(&self, text: &str) -> Command {
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_tidegate")).parent().unwrap();
        let mut command = Command::new("/bin/sh");
        command.env_clear().env("PATH", format!("{}:{}", folder.display(), given("PATH")));
        command.env("HOME", self.home.path()).env("TIDEGATE_HOME", self.path("store"));
        command.envs(self.variables.clone()).current_dir(self.home.path()).stdin(Stdio::null());
        command.args(["-c", text]);
        command
    }

    pub fn run(&self, text: &str) -> String {
        succeeded(self.shell(text).output().unwrap())
    }

    /// All that a command prints when it fails.
    pub fn failure(&self, text: &str) -> String {
        let output = self.shell(text).output().unwrap();
        assert!(!output.status.success(), "{text} succeeded");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Cuts what shell text prints, and gives the id and whether it is local.
    pub fn cut(&self, text: &str) -> (String, bool) {
        let result: Value =
            serde_json::from_str(&self.run(&format!("({text}) | tidegate cap --json"))).unwrap();
        let (cut, notice) = (&result["cuts"][0], result["stdout"].as_str().unwrap().lines().next().unwrap());
        assert_eq!(cut["local"] == true, notice.contains("local"), "{notice}");
        (cut["id"].as_str().unwrap().to_owned(), cut["local"] == true)
    }

    pub fn share(&self, text: &str) -> String {
        let (id, is_local) = self.cut(text);
        assert!(!is_local, "the output of {text} is local");
        id
    }

    /// Checks that `id` holds what shell text prints.
    pub fn recalls(&self, id: &str, text: &str) {
        self.run(&format!("tidegate recall {id} --raw >{id} && ({text}) | cmp - {id} && rm {id}"));
    }
}

/// The id in a result's notice.
pub fn id_in(result: &str) -> &str {
    &result.split_once("recall ").unwrap_or_else(|| panic!("{result:.300}")).1[..13]
}
