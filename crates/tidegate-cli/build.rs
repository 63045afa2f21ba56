//! Packs the binary's relocations where the C library can read that form.
//!
//! The binary is position-independent, because it runs C parsers on untrusted files. Its pointers are adjusted at every
//! start, and a packed list of them is a megabyte less to read.

use std::process::Command;

/// The first glibc that knows `DT_RELR`.
const PACKING_GLIBC: (u32, u32) = (2, 36);

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut parts = text.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let is_native = std::env::var("HOST") == std::env::var("TARGET");
    if is_native && glibc_version() >= Some(PACKING_GLIBC) {
        println!("cargo:rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
