//! Writes the table that `src/tokens/o200k.rs` looks tokens up in.

#[path = "src/tokens/slots.rs"]
mod slots;

fn main() {
    println!("cargo:rerun-if-changed=src/tokens/slots.rs");
    let mut table = vec![[0; 4]; slots::SLOTS];
    for rank in 0..magi_tokenizer::ORDINARY_TOKEN_COUNT as u32 {
        let (first, tag) = slots::locate(magi_tokenizer::token_bytes(rank).expect("ranks have no holes"));
        let free = (first..).map(|slot| slot % slots::SLOTS).find(|&slot| table[slot] == [0; 4]);
        table[free.expect("the table is under half full")] =
            (tag << slots::RANK_BITS | (rank + 1)).to_le_bytes();
    }
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join("o200k_ranks"), table.as_flattened()).expect("OUT_DIR can be written");
}
