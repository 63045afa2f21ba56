use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tidegate::{RecallError, SaveState, Saved, Selector, Store, Tokens};

use crate::{Scratch, numbered, scratch};

fn files(folder: &Path) -> Vec<(std::path::PathBuf, fs::Metadata)> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    entries.flat_map(|entry| files(&entry.0).into_iter().chain([entry])).collect()
}

impl Scratch {
    fn bytes_on_disk(&self) -> u64 {
        files(self.folder.path()).iter().filter(|(_, file)| file.is_file()).map(|(_, file)| file.len()).sum()
    }

    fn has(&self, id: &str) -> bool {
        self.gate.store().list(self.gate.limits()).unwrap().iter().any(|entry| entry.id == id)
    }

    fn age(&self, id: &str, seconds: u64) {
        let file = fs::File::open(self.folder.path().join("store/outputs").join(id)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }

    fn save(&self, bytes: usize) -> String {
        self.gate.save(vec![b'x'; bytes]).id().unwrap().to_owned()
    }
}

#[test]
fn nothing_is_written_until_something_is_lost() {
    let store = scratch(&[]);
    let pending = store.gate.capture(numbered(1000));
    assert!(!pending.render(pending.wanted()).truncated());
    assert!(files(store.folder.path()).is_empty());
    assert!(store.has(pending.render(Tokens(200)).id().unwrap()));
}

#[test]
fn a_save_that_no_result_names_is_removed() {
    let store = scratch(&[]);
    assert_eq!(store.gate.cap("\x1b[0m".repeat(500_000) + "ok").text(), "ok");
    assert!(store.bytes_on_disk() < 100);
}

#[test]
fn folders_and_files_are_private() {
    let store = scratch(&[("max_saved_bytes", "50k")]);
    store.save(100_000);
    let all = files(store.folder.path());
    assert_eq!(all.len(), 5);
    for (path, file) in all {
        assert_eq!(file.permissions().mode() & 0o777, if file.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}

#[test]
fn the_least_recently_used_goes_first() {
    let store = scratch(&[("store_quota", "1MiB")]);
    let ids = [30, 20, 10].map(|age| Some(store.save(300_000)).inspect(|id| store.age(id, age)).unwrap());
    store.gate.recall(&ids[0], &Selector::tail(1)).unwrap();
    let newest = store.save(300_000);
    assert_eq!([&ids[0], &ids[1], &ids[2], &newest].map(|id| store.has(id)), [true, false, true, true]);
}

#[test]
fn an_output_expires_and_is_then_swept() {
    let store = scratch(&[("store_keep", "1h")]);
    let id = store.save(300_000);
    store.age(&id, 3700);
    assert!(matches!(store.gate.recall(&id, &Selector::default()), Err(RecallError::Unknown(_))));
    // Without its count, a store is swept by the next save.
    fs::remove_file(store.folder.path().join("store/usage")).unwrap();
    store.save(10);
    assert!(store.bytes_on_disk() < 1000);
}

#[test]
fn saves_in_progress_count_against_the_quota_and_keep_their_ends() {
    let store = scratch(&[("store_quota", "4MiB")]);
    let (mut recorders, text) = ([(); 3].map(|()| store.gate.record()), numbered(300_000));
    for chunk in text.as_bytes().chunks(50_000) {
        recorders.iter_mut().for_each(|recorder| recorder.push(chunk));
        assert!(store.bytes_on_disk() <= 4 << 20);
    }
    for recorder in recorders {
        let result = recorder.finish().bounded();
        let Saved::Partial(id) = &result.cuts()[0].saved else { panic!("{result}") };
        assert_eq!(store.gate.recall(id, &Selector::tail(1)).unwrap().bounded().text(), "row 300000\n");
        assert!(store.bytes_on_disk() <= 4 << 20);
    }
}

#[test]
fn a_growing_output_can_be_recalled_and_survives_a_purge() {
    let store = scratch(&[("max_saved_bytes", "100k")]);
    let mut recorder = store.gate.record();
    recorder.push(numbered(50_000).as_bytes());
    // The first finds that the text cannot fit, and the second writes its end.
    recorder.tick();
    recorder.tick();
    let id = recorder.id().unwrap().to_owned();
    store.save(10);
    assert_eq!(store.gate.store().purge(|_| true).unwrap().0, 1);
    let tail = store.gate.recall(&id, &Selector::tail(1)).unwrap().bounded();
    assert_eq!(tail.text(), "row 50000\n[tidegate: still running; 50,000 lines so far]\n");
    drop(recorder);
    assert_eq!(store.gate.store().list(store.gate.limits()).unwrap()[0].state, SaveState::Interrupted);
}

#[test]
fn a_store_that_cannot_be_written_lifts_no_cap() {
    let store = scratch(&[]);
    fs::write(store.folder.path().join("file"), "").unwrap();
    let result =
        store.gate.with_store(Store::at(store.folder.path().join("file/store"))).cap(numbered(300_000));
    assert!(result.tokens() <= Tokens(10_000) && result.text().ends_with("row 300000\n"));
    assert!(result.cuts()[0].saved == Saved::Nothing && result.text().contains("nothing was saved"));
}

#[test]
fn format_1_opens_and_a_later_format_is_named() {
    let store = scratch(&[]);
    let outputs = tidegate::Home::at(store.folder.path().join("store")).subfolder("outputs").unwrap();
    let file = |version: u64| {
        [b"tidegate".as_slice(), [version, 1, 4, 2].map(u64::to_le_bytes).as_flattened(), b"a\nb\n"].concat()
    };
    fs::write(outputs.join("k3f9x2m7qa4dz"), file(1)).unwrap();
    assert_eq!(store.gate.recall("k3f9x2m7qa4dz", &Selector::tail(1)).unwrap().bounded().text(), "b\n");
    fs::write(outputs.join("k3f9x2m7qa4dz"), file(2)).unwrap();
    assert!(
        store
            .gate
            .recall("k3f9x2m7qa4dz", &Selector::tail(1))
            .unwrap_err()
            .to_string()
            .contains("format version 2")
    );
}

#[test]
fn the_saved_end_is_one_mebibyte() {
    let store = scratch(&[("max_saved_bytes", "3MiB")]);
    let id = store.save(8 << 20);
    let has = |at: usize| {
        store.gate.recall_raw(&id, &Selector::bytes(format!("{at}:{}", at + 1)), &mut Vec::new()).is_ok()
    };
    assert_eq!([(2 << 20) - 1, 2 << 20, (7 << 20) - 1, 7 << 20].map(has), [true, false, false, true]);
}
