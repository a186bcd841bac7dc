//! Builds the arithmetic on C's `long double`, a type that Rust lacks.

fn main() {
    const SOURCE: &str = "src/reduce/long_double.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new().file(SOURCE).std("c11").compile("ferry_long_double");
}
