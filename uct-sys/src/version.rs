//! Every UCX has the soname `libuct.so.0`, so the loader accepts one whose layouts differ from ours.

use std::ffi::{CStr, CString, OsStr, c_uint, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The version of UCX that the bindings were generated from.
pub const VERSION: &str = env!("UCX_VERSION");

/// Fails, with the cure, if the loaded UCX is of another minor version than [`VERSION`].
/// One whose version cannot be found out passes.
pub fn check_loaded_version() -> Result<(), String> {
    let Some(library) = loaded_library() else {
        return Ok(());
    };
    let stamp = fs::metadata(&library).map(|file| format!("{} {}", file.len(), file.mtime()));
    if stamp.is_ok_and(|stamp| stamp == env!("UCX_STAMP")) {
        return Ok(());
    }
    let folder = library.parent().unwrap_or(Path::new("/"));
    match version_from_sibling(folder).or_else(|| version_from_pkg_config(folder)) {
        Some(loaded) if !loaded.split('.').take(2).eq(VERSION.split('.').take(2)) => Err(format!(
            "ferry was built for UCX {VERSION} but UCX {loaded} was loaded from {}. Put {} first \
             in LD_LIBRARY_PATH, or build ferry again with PKG_CONFIG_PATH={}/pkgconfig",
            library.display(),
            env!("UCX_LIBDIR"),
            folder.display(),
        )),
        _ => Ok(()),
    }
}

fn loaded_library() -> Option<PathBuf> {
    let symbol = crate::uct_query_components as *const c_void;
    // SAFETY: `Dl_info` is plain data, and dladdr leaves a string in it that outlives the copy.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(symbol, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Of UCX's libraries only libucp can tell its version.
fn version_from_sibling(folder: &Path) -> Option<String> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    let path = CString::new(folder.join("libucp.so.0").as_os_str().as_bytes()).ok()?;
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: the symbol has had this signature in every release, and its library stays loaded.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
        if library.is_null() {
            return None;
        }
        let symbol = libc::dlsym(library, c"ucp_get_version".as_ptr());
        let get_version = std::mem::transmute::<*mut c_void, Option<GetVersion>>(symbol)?;
        get_version(&mut major, &mut minor, &mut patch);
    }
    Some(format!("{major}.{minor}.{patch}"))
}

fn version_from_pkg_config(folder: &Path) -> Option<String> {
    let text = fs::read_to_string(folder.join("pkgconfig/ucx-uct.pc")).ok()?;
    let version = text.lines().find_map(|line| line.strip_prefix("Version:"))?;
    Some(version.trim().to_owned())
}
