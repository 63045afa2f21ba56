//! A full disk: a small tmpfs, in a mount namespace that ends with the test.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::desk::*;
use crate::session::Session;

struct Disk {
    holder: Child,
    root: PathBuf,
}

impl Disk {
    /// Puts the desk's store on a disk with these mount options.
    fn under(desk: &mut Desk, options: &str) -> Self {
        let point = desk.path("disk");
        fs::create_dir(&point).unwrap();
        let mut holder = Command::new("unshare");
        holder.args([
            "-rm",
            "sh",
            "-c",
            r#"mount -t tmpfs -o "$0" small "$1" && echo && read -r _"#,
            options,
        ]);
        let mut holder = holder.arg(&point).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        holder.stdout.take().unwrap().read_exact(&mut [0]).expect("this test needs user namespaces");
        let root = PathBuf::from(format!("/proc/{}/root{}", holder.id(), point.display()));
        desk.store = root.join("store");
        Self { holder, root }
    }

    /// Takes all the space but `free` bytes.
    fn fill(&self, free: u64) {
        let path = self.root.join("filler");
        assert_eq!(fs::write(&path, vec![1; 4 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_len(file.metadata().unwrap().len().saturating_sub(free)).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.holder.wait();
    }
}

#[test]
fn however_little_is_free_a_result_says_what_was_saved() {
    let mut desk = Desk::new();
    let disk = Disk::under(&mut desk, "size=2m");
    let mut said = Vec::new();
    for pages in [0, 1, 2, 3, 4, 5, 8, 20, 64, 65, 66, 67, 68, 200, 400] {
        for text in [rows(1, 300), rows(2, 40_000)] {
            let _ = fs::remove_dir_all(&desk.store);
            disk.fill(pages << 12);
            let result = desk.cap(&text, &[]);
            said.push(desk.check(&result, &text).to_owned());
            assert!(pages < 8 || said.last().unwrap() != "none", "{pages}: {result}");
            assert_eq!(desk.saved().len(), usize::from(said.last().unwrap() != "none"), "{pages}: {result}");
        }
    }
    assert!(["none", "partial", "whole"].iter().all(|&extent| said.contains(&extent.into())), "{said:?}");
}

#[test]
fn a_crowd_fills_the_disk_and_a_purge_makes_room_again() {
    for options in ["size=3m", "size=3m,nr_inodes=12"] {
        let mut desk = Desk::new();
        let _disk = Disk::under(&mut desk, options);
        let whole = side_by_side(16, |writer| {
            let text = rows(writer, 1000 + Dice(writer as u64).below(40_000));
            desk.check(&desk.cap(&text, &[]), &text) == "whole"
        });
        assert!(whole.contains(&false));
        assert!(finish(desk.tidegate(&["purge"]).spawn().unwrap()).status.success());
        let text = rows(0, 40_000);
        assert_eq!(desk.check(&desk.cap(&text, &[]), &text), "whole");
    }
}

#[test]
fn a_file_that_cannot_be_rewritten_keeps_its_text() {
    let mut desk = Desk::new();
    let (disk, text) = (Disk::under(&mut desk, "size=1m"), rows(1, 2000));
    fs::write(disk.root.join("a.txt"), &text).unwrap();
    disk.fill(8 << 10);
    // Roots are resolved, which a path through /proc does not survive, so the server joins the namespace.
    let mut server = Command::new("nsenter");
    server.args(["-U", "-m", "--preserve-credentials", "-t", &disk.holder.id().to_string()]);
    server.args([env!("CARGO_BIN_EXE_tidegate"), "mcp", "--allow", "write", "--root"]).arg(desk.path("disk"));
    server.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", desk.path("disk"));
    let mut session = Session::open(server, "stress", "2025-06-18").0;
    for (tool, arguments) in [
        ("write", json!({"path": "a.txt", "content": rows(2, 3000)})),
        ("edit", json!({"path": "a.txt", "old": "row 2000", "new": "the end"})),
    ] {
        session.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        let answer = session.next()["result"].take();
        assert!(
            answer["isError"] == true && answer.to_string().to_lowercase().contains("no space"),
            "{answer}"
        );
        assert!(fs::read_to_string(disk.root.join("a.txt")).unwrap() == text);
        assert_eq!(fs::read_dir(&disk.root).unwrap().count(), 2);
    }
}
