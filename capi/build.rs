//! Names the shared library, and tells it where its UCX is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let soname = concat!("libferry.so.", env!("CARGO_PKG_VERSION_MAJOR"));
    // Threads keep destructors that point into the library, so it is never unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-z,nodelete");
    if let Ok(run_path) = std::env::var("DEP_UCT_RUN_PATH") {
        println!("cargo::rustc-link-arg={run_path}");
    }
}
