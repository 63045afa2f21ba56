//! Links the binary at a fixed address on Linux with glibc.
//!
//! A position-independent one has some 40,000 pointers to adjust at every start, which takes half a
//! millisecond of the two that we may add to a command. The stack, heap and libraries are still placed at random.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let target = |what: &str| std::env::var(format!("CARGO_CFG_TARGET_{what}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
}
