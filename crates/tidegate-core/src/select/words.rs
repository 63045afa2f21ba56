//! The words that say something about a line, in any tool's output.

use super::marks::Marks;

const LISTS: &[(Marks, &str)] = &[
    (
        Marks::FAILURE,
        "error errors err fail fails failed failing failure failures fatal panic panicked exception traceback \
         segfault segmentation abort aborted aborting crash crashed critical killed sigsegv sigabrt sigkill \
         errored assertion unhandled uncaught fehler erreur errore erro fout ошибка błąd chyba hata 오류",
    ),
    (
        Marks::TROUBLE,
        "not cannot unable invalid missing undefined unknown unexpected denied refused timeout timed such couldn \
         doesn didn isn wasn illegal mismatch mismatched unresolved unsupported incorrect wrong bad broken \
         conflict differ differs exceeded overflow overflowed violation violations offenses problem problems \
         incompatible rejected forbidden unauthorized corrupt corrupted duplicate unrecognized unreachable \
         unavailable terminated dumped deadlock leak leaked",
    ),
    (
        Marks::COMPARISON,
        "expected expecting expect actual got received left right want wanted assert asserting but",
    ),
    (Marks::ADVICE, "should must please required requires forgot fix needs instead"),
    (
        Marks::PASS,
        "ok pass passed passing passes success successful successfully succeeded done skipped ignored",
    ),
    (Marks::WARNING, "warning warnings warn deprecated deprecation unused"),
    (Marks::NOTE, "note help hint caused reason"),
    (
        Marks::ROUTINE,
        "info debug trace downloading downloaded download compiling installing installed fetching building \
         unpacking resolving collecting extracting cloning receiving preparing selecting setting copying pulling \
         checking using loading starting creating generating run running linking scanning processing reading writing \
         removing adding updating uploading",
    ),
    (Marks::EXIT, "exit exited exiting status code signal"),
    (Marks::TEST, "test tests suite suites spec specs examples assertions"),
    (Marks::LIBRARY, "node_modules site-packages dist-packages usr rustc gems internal"),
];

const SLOTS: usize = 1024;

/// Adds one byte to a hash that ignores the case of letters.
pub(super) const fn step(hash: u32, byte: u8) -> u32 {
    (hash ^ (byte | 0x20) as u32).wrapping_mul(0x0100_0193)
}

pub(super) const SEED: u32 = 0x811c_9dc5;

pub(super) fn hash<'a>(word: impl IntoIterator<Item = &'a u8>) -> u32 {
    word.into_iter().fold(SEED, |hash, &byte| step(hash, byte))
}

const fn first_slot(hash: u32) -> usize {
    (hash.wrapping_mul(0x9e37_79b1) >> 22) as usize
}

/// Built by the compiler, so that it costs nothing at start-up.
static TABLE: [(u32, Marks); SLOTS] = {
    let mut table = [(0, Marks::empty()); SLOTS];
    let mut list = 0;
    while list < LISTS.len() {
        let (marks, words) = (LISTS[list].0, LISTS[list].1.as_bytes());
        let (mut at, mut hash) = (0, SEED);
        while at <= words.len() {
            if at < words.len() && words[at] != b' ' {
                hash = step(hash, words[at]);
            } else {
                let mut slot = first_slot(hash);
                while table[slot].0 != 0 {
                    slot = (slot + 1) % SLOTS;
                }
                table[slot] = (hash, marks);
                hash = SEED;
            }
            at += 1;
        }
        list += 1;
    }
    table
};

/// What the word with this hash says.
pub(super) fn lookup(hash: u32) -> Marks {
    let mut slot = first_slot(hash);
    while TABLE[slot].0 != 0 && TABLE[slot].0 != hash {
        slot = (slot + 1) % SLOTS;
    }
    TABLE[slot].1
}
