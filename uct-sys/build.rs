//! Generates bindings from the installed headers: UCX's layouts change between minor versions.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

const OLDEST: (u32, u32) = (1, 13);
const NEWEST: (u32, u32) = (1, 22);
const CURE: &str = "Install UCX 1.13 to 1.22 with its headers (Debian and Ubuntu: libucx-dev and \
    pkg-config; Fedora: ucx-devel), or add the lib/pkgconfig folder of such a UCX to \
    PKG_CONFIG_PATH.";

fn main() {
    if let Err(message) = build() {
        println!("cargo::error={}", message.replace('\n', " "));
        process::exit(1);
    }
}

fn build() -> Result<(), String> {
    println!("cargo::rerun-if-changed=src/shim.c");
    println!("cargo::rerun-if-changed=src/shim.h");
    let ucx = find_ucx(false)?;
    check_version(&ucx.version)?;
    record_library(&ucx);
    offer_run_path(&ucx);

    let includes = ucx.include_paths.iter();
    let bindings = std::panic::catch_unwind(|| {
        bindgen::builder()
            .header("src/shim.h")
            .clang_args(includes.map(|path| format!("-I{}", path.display())))
            .allowlist_item("(uct|UCT|ucm|UCM|ferry_uct)_.*")
            .allowlist_item("ucs_(status|async_context|debug|memory_type|thread_mode|log_level).*")
            .prepend_enum_name(false)
            .generate_comments(false)
            .derive_debug(false)
            .derive_default(true)
            .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
            .generate()
    })
    .map_err(|_| "libclang is missing. Install libclang-dev, or set LIBCLANG_PATH.")?
    .map_err(|cause| format!("UCX's headers cannot be read ({cause}). {CURE}"))?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    bindings.write_to_file(out.join("bindings.rs")).map_err(|cause| cause.to_string())?;

    let mut shim = cc::Build::new();
    for path in &ucx.include_paths {
        shim.flag("-isystem").flag(path);
    }
    shim.file("src/shim.c").opt_level(2).compile("ferry_uct");
    // The linker wants the shim before the libraries that it calls.
    link(&out, &find_ucx(true)?)
        .map_err(|cause| format!("UCX's libraries cannot be linked to: {cause}"))
}

/// Another package may put a folder first that holds another UCX. So each library is linked under a
/// name that only `out` has. The program still records the library's own soname.
fn link(out: &Path, ucx: &pkg_config::Library) -> std::io::Result<()> {
    for folder in &ucx.link_paths {
        println!("cargo::rustc-link-search=native={}", folder.display());
    }
    for name in &ucx.libs {
        let mut files = ucx.link_paths.iter().map(|folder| folder.join(format!("lib{name}.so")));
        let Some(library) = files.find(|file| file.exists()) else {
            println!("cargo::rustc-link-lib={name}");
            continue;
        };
        let alias = out.join(format!("lib{name}_for_ferry.so"));
        // One is there only after an earlier build.
        let _ = fs::remove_file(&alias);
        std::os::unix::fs::symlink(library, alias)?;
        println!("cargo::rustc-link-lib={name}_for_ferry");
    }
    Ok(())
}

fn find_ucx(with_system_folders: bool) -> Result<pkg_config::Library, String> {
    let mut search = pkg_config::Config::new();
    search.cargo_metadata(false).print_system_cflags(false).print_system_libs(with_system_folders);
    let found = search.probe("ucx-uct");
    found.map_err(|_| format!("pkg-config finds no UCX (package ucx-uct). {CURE}"))
}

fn check_version(version: &str) -> Result<(), String> {
    let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
    let found = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if found < OLDEST {
        return Err(format!("UCX {version} is too old. {CURE}"));
    }
    if found > NEWEST {
        println!("cargo::warning=UCX {version} is newer than any that ferry was tested with");
    }
    Ok(())
}

/// Lets the run-time check recognise the very file that was built against.
fn record_library(ucx: &pkg_config::Library) {
    let folder = pkg_config::get_variable("ucx-uct", "libdir").unwrap_or_default();
    let stamp = fs::metadata(format!("{folder}/libuct.so"))
        .map(|file| format!("{} {}", file.len(), file.mtime()))
        .unwrap_or_default();
    println!("cargo::rustc-env=UCX_VERSION={}", ucx.version);
    println!("cargo::rustc-env=UCX_LIBDIR={folder}");
    println!("cargo::rustc-env=UCX_STAMP={stamp}");
}

/// A UCX outside the system's folders needs a run path. Only the package that links can set one, so
/// its build script gets the linker's argument as `DEP_UCT_RUN_PATH`.
fn offer_run_path(ucx: &pkg_config::Library) {
    if let Some(folder) = ucx.link_paths.first() {
        println!("cargo::metadata=run_path=-Wl,-rpath,{}", folder.display());
    }
}
