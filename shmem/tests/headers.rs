//! The headers in `include` are what the table gives.

use std::path::Path;

#[test]
fn the_headers_follow_the_table() {
    for name in ["shmem.h", "pshmem.h"] {
        let generated = std::fs::read_to_string(Path::new(env!("OUT_DIR")).join(name)).unwrap();
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("include").join(name);
        if std::env::var_os("FERRY_UPDATE_DOCS").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == generated,
            "{name} is out of date; run FERRY_UPDATE_DOCS=1 cargo test -p ferry-shmem --test headers"
        );
    }
}
