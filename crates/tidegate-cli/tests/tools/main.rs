//! `read`, `search`, `list` and `mcp`, as a shell and a host run them.

mod server;
mod session;

use std::path::PathBuf;
use std::process::Command;

/// A scratch HOME with a project in it.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(home.path("")).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn tidegate(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.args(args);
        self.inside(command)
    }

    fn inside(&self, mut command: Command) -> Command {
        command.current_dir(self.path("")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.0.path()).env("TIDEGATE_HOME", self.path("../store"));
        command.env("TIDEGATE_CONFIG", self.path("../tidegate.toml"));
        command
    }

    /// The exit code, stdout and stderr.
    fn run(&self, args: &[&str]) -> (i32, String, String) {
        let output = self.tidegate(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn ok(&self, args: &[&str]) -> String {
        let (code, stdout, stderr) = self.run(args);
        assert_eq!((code, &*stderr), (0, ""));
        stdout
    }
}

fn tokens(text: &str) -> usize {
    bpe_openai::o200k_base().count(text)
}

fn rows(count: usize) -> String {
    (1..=count).map(|n| format!("row {n}\n")).collect()
}

#[test]
fn the_subcommands_answer_as_the_tools_do_and_name_flags() {
    let home = Home::new();
    home.file("a.py", "def one():\n    pass\n\ndef two():\n    pass\n");
    home.file("rows.txt", rows(9000));
    assert_eq!(home.ok(&["list"]), "a.py\nrows.txt\n");
    assert_eq!(home.ok(&["search", "def t", "--glob", "*.py"]), "a.py:4:def two():\n");
    assert_eq!(
        home.ok(&["read", "a.py", "--symbol", "two"]),
        "4\tdef two():\n5\t    pass\n[lines 4-5 of 5]\n"
    );
    assert!(home.ok(&["read", "a.py", "--outline"]).ends_with("]\n1-2 def one\n4-5 def two\n"));
    assert!(home.ok(&["read", "rows.txt", "--lines", "1:2"]).ends_with("next: --lines 3:4]\n"));

    let found = home.ok(&["search", "row", "--max-output-tokens", "200"]);
    assert!(tokens(&found) <= 200);
    let id = &found.split_once("tidegate recall ").unwrap().1[..13];
    assert_eq!(home.ok(&["recall", id, "--lines", "8000"]), "rows.txt:8000:row 8000\n");
}

#[test]
fn search_and_recall_take_the_flags_of_grep() {
    let home = Home::new();
    home.file("a", "one\ntwo\nthree\n");
    home.file("b", "two\n");
    home.file("c", "two\n");
    assert_eq!(home.ok(&["search", "-C1", "-A0", "two", "a", "b"]), "a-1-one\na:2:two\n--\nb:1:two\n");
    assert_eq!(home.ok(&["search", "-l", "two"]), "a\nb\nc\n");

    home.file("ran.json", serde_json::json!({"code": 1, "output": rows(9000)}).to_string());
    let cut = home.ok(&["cap", "ran.json"]);
    let recall = ["recall", &cut.split_once("tidegate recall ").unwrap().1[..13], "--pointer", "/output"];
    let recall = |flags: &[&str]| home.ok(&[&recall, flags].concat());
    assert_eq!(recall(&["--grep", "^row 77$", "-B1", "-A", "0"]), "76-row 76\n77:row 77\n");
    assert_eq!(recall(&["--head", "2", "-n"]), "1:row 1\n2:row 2\n");
}

#[test]
fn a_shell_may_read_outside_its_folder_and_errors_go_to_stderr() {
    let home = Home::new();
    home.file("../outside.txt", "text\n");
    assert_eq!(home.ok(&["read", "../outside.txt"]), "1\ttext\n");
    let missing = "tidegate: `absent` does not exist; find the right path with list\n";
    assert_eq!(home.run(&["read", "absent"]), (1, String::new(), missing.to_owned()));
    assert!(home.run(&["read", "/dev/zero"]).2.contains("device"));
}

#[test]
fn the_settings_file_sets_a_tools_limits_however_it_was_saved() {
    let home = Home::new();
    home.file("rows.txt", rows(9000));
    let text = "\u{feff}# größe\r\n\r\n[tools.read]\r\nmax_output_tokens = 150";
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        home.file("../tidegate.toml", bytes);
        assert!((100..=150).contains(&tokens(&home.ok(&["read", "rows.txt"]))));
        let mut session = server::open(&home, &[]);
        assert!(tokens(&session.call("read", &serde_json::json!({"path": "rows.txt"}))) <= 150);
        assert!(tokens(&session.call("search", &serde_json::json!({"pattern": "row"}))) > 9000);
    }
}
