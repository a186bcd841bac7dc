//! Turns `interface/table.txt` into the library's exported functions and its headers.

mod header;
mod rust;
mod table;

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let table = table::Table::parse(include_str!("../interface/table.txt"));
    let directory = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    for (name, text) in [
        ("exports.rs", rust::exports(&table)),
        ("constants.rs", rust::constants(&table)),
        ("shmem.h", header::fill(include_str!("../interface/shmem.h.in"), &table, "")),
        ("pshmem.h", header::fill(include_str!("../interface/pshmem.h.in"), &table, "p")),
    ] {
        std::fs::write(directory.join(name), text)?;
    }
    let soname = concat!("libferry-shmem.so.", env!("CARGO_PKG_VERSION_MAJOR"));
    // It leaves a handler to run at exit, so it must not be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-z,nodelete");
    if let Ok(run_path) = std::env::var("DEP_UCT_RUN_PATH") {
        println!("cargo::rustc-link-arg={run_path}");
    }
    println!("cargo::rerun-if-changed=interface");
    Ok(())
}
