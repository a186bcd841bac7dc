//! `FERRY_UPDATE_HEADER=1` rewrites the header in place of checking it.

use std::path::Path;

#[test]
fn the_header_is_what_the_sources_generate() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
    let (path, mut generated) = (folder.join("include/ferry.h"), Vec::new());
    builder.generate().unwrap().write(&mut generated);
    if std::env::var_os("FERRY_UPDATE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let cure = "run: FERRY_UPDATE_HEADER=1 cargo test -p ferry-capi";
    assert!(std::fs::read(path).unwrap() == generated, "ferry.h is out of date; {cure}");
}
