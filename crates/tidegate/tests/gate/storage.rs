//! A gate with a store of the user's own making.

use std::collections::HashMap;
use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex};

use tidegate::{
    Bytes, Gate, Limits, OutputWriter, Part, Saved, SavedOutput, Selector, Storage, Store, Summary,
};

type Outputs = HashMap<String, (Vec<u8>, Summary)>;

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Outputs>>);

struct Writer(Memory, String, Vec<u8>);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.2.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputWriter for Writer {
    fn finish(&mut self, summary: &Summary) -> io::Result<()> {
        self.0.0.lock().unwrap().insert(self.1.clone(), (std::mem::take(&mut self.2), summary.clone()));
        Ok(())
    }
}

impl Storage for Memory {
    fn create(&self, id: &str, _: &Limits) -> io::Result<Box<dyn OutputWriter>> {
        Ok(Box::new(Writer(self.clone(), id.to_owned(), Vec::new())))
    }

    fn open(&self, id: &str, _: &Limits) -> io::Result<Option<SavedOutput>> {
        Ok(self
            .0
            .lock()
            .unwrap()
            .get(id)
            .cloned()
            .map(|(start, summary)| SavedOutput::new(Cursor::new(start), summary)))
    }

    fn remove(&self, id: &str) -> io::Result<()> {
        self.0.lock().unwrap().remove(id);
        Ok(())
    }
}

fn numbers() -> String {
    (1..=200_000).map(|n| format!("{n}\n")).collect()
}

#[test]
fn what_is_cut_is_recalled_from_it_within_max_saved_bytes() {
    let memory = Memory::default();
    let gate = Gate::new(Limits { max_saved_bytes: Bytes(100_000), ..Limits::default() })
        .with_store(Store::new(memory.clone()));
    let result = gate.cap(numbers());
    let Saved::Partial(id) = &result.cuts()[0].saved else { panic!("{:?}", result.cuts()) };
    assert_eq!(gate.recall(id, &Selector::lines("7:8")).unwrap().bounded().text(), "7\n8\n");
    assert_eq!(gate.recall(id, &Selector::grep("^199999")).unwrap().bounded().stdout(), "199999:199999\n");
    let (start, summary) = memory.0.lock().unwrap()[id].clone();
    assert_eq!(start.len() + summary.end.len(), 100_000);

    // Escapes make this too large to hold, yet it fits.
    assert_eq!(gate.cap("\x1b[0m".repeat(300_000) + "ok").text(), "ok");
    assert_eq!(memory.0.lock().unwrap().len(), 1);
}

#[test]
fn the_parts_of_a_result_are_its_text_and_account_for_every_line() {
    let mut pending = Gate::default().with_store(Store::new(Memory::default())).capture(numbers());
    pending.note("[exit code 1]");
    let (result, mut text, mut next) = (pending.bounded(), String::new(), 1);
    for part in result.parts() {
        match part {
            Part::Notice(notice) => text += &notice.line(),
            Part::Text { text: lines, first_line } => {
                assert!(first_line == Some(next) && lines.starts_with(&format!("{next}\n")));
                (text, next) = (text + lines, next + lines.lines().count() as u64);
            }
            Part::Gap { text: marker, lines: Some(lines) } => {
                assert_eq!(*lines.start(), next);
                (text, next) = (text + marker, lines.end() + 1);
            }
            Part::Gap { text: ours, .. } | Part::Note(ours) => text += ours,
            other => panic!("{other:?}"),
        }
    }
    assert_eq!((&*text, next), (result.text(), 200_001));
}
