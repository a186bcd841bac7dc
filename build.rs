//! Tells the command where its UCX is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Ok(run_path) = std::env::var("DEP_UCT_RUN_PATH") {
        println!("cargo::rustc-link-arg={run_path}");
    }
}
