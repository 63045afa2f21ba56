//! 200 commands at once on one store.

use std::fs;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::desk::*;

const COMMANDS: usize = 200;

/// Some are saved while they run, and some only when they are rendered.
fn output_of(command: usize) -> String {
    rows(command, 200 + Dice(command as u64).below(12_000))
}

/// The results, and the most bytes that were seen in the store.
fn crowd(desk: &Desk, flags: &[&str]) -> (Vec<Value>, u64) {
    let start = |command: usize| {
        fs::write(desk.path(&command.to_string()), output_of(command)).unwrap();
        let text = format!("read -r _; cat {command}");
        desk.tidegate(&["run", "--json"]).args(flags).args(["--", "sh", "-c", &text]).spawn().unwrap()
    };
    let mut children: Vec<_> = (0..COMMANDS).map(start).collect();
    children.iter_mut().for_each(|child| child.stdin = None);
    thread::scope(|scope| {
        let results = scope.spawn(|| children.into_iter().map(finish).map(json).collect());
        let mut most = 0;
        while !results.is_finished() {
            most = most.max(desk.stored_bytes());
            thread::sleep(Duration::from_millis(20));
        }
        (results.join().unwrap(), most.max(desk.stored_bytes()))
    })
}

#[test]
fn with_room_each_saves_all_of_its_own_output() {
    let desk = Desk::new();
    for (command, result) in crowd(&desk, &[]).0.iter().enumerate() {
        assert_eq!(desk.check(result, &output_of(command)), "whole");
    }
    assert_eq!((desk.saved().len(), desk.processes()), (COMMANDS, 0));
}

#[test]
fn without_room_the_quota_holds_and_each_says_what_it_saved() {
    let (desk, quota) = (Desk::new(), ["--store-quota", "4MiB"]);
    let (results, most) = crowd(&desk, &quota);
    assert!((1 << 20..=4 << 20).contains(&most), "{most}");
    for (command, result) in results.iter().enumerate() {
        desk.check(result, &output_of(command));
    }
    // No reservation was left behind.
    let large = rows(0, 70_000);
    assert_eq!(desk.check(&desk.cap(&large, &quota), &large), "whole");
}

#[test]
fn a_process_that_keeps_the_lock_hangs_no_other() {
    let (desk, text) = (Desk::new(), rows(1, 1000));
    desk.cap(&text, &[]);
    let usage = fs::File::open(desk.store.join("usage")).unwrap();
    usage.lock().unwrap();
    assert_eq!(desk.check(&desk.cap(&text, &[]), &text), "none");
}
