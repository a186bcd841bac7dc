//! Starting and ending, and what the library says of itself.

use super::constants::*;
use super::context::Contexts;
use super::team::Teams;
use super::{Call, store};
use crate::runtime::{Program, Runtime, settings};
use crate::{Error, Result};
use ferry_btl::Job;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Never dropped: the heap stays readable to a program that looks at it after finalizing.
static LIBRARY: OnceLock<Library> = OnceLock::new();

pub(super) struct Library {
    pub(super) runtime: Runtime,
    pub(super) contexts: Contexts,
    pub(super) teams: Teams,
    thread_level: c_int,
    process: u32,
    has_ended: AtomicBool,
}

fn started() -> Result<&'static Library> {
    LIBRARY.get().ok_or_else(|| Error::invalid("call shmem_init first"))
}

#[inline]
pub(super) fn library() -> Result<&'static Library> {
    let library = started()?;
    if library.has_ended.load(Relaxed) {
        return Err(Error::invalid("shmem_finalize has been called"));
    }
    Ok(library)
}

#[inline]
pub(super) fn runtime() -> Result<&'static Runtime> {
    Ok(&library()?.runtime)
}

pub(super) fn pe_if_known() -> Option<usize> {
    LIBRARY.get().map(|library| library.runtime.world.pe())
}

fn start(thread_level: c_int) -> Result<&'static Library> {
    if LIBRARY.get().is_some() {
        return library();
    }
    if !(SHMEM_THREAD_SINGLE..=SHMEM_THREAD_MULTIPLE).contains(&thread_level) {
        return Err(Error::invalid(format!(
            "{thread_level} is not one of the SHMEM_THREAD levels"
        )));
    }
    let (heap_size, is_threaded) = (settings::heap_size()?, thread_level == SHMEM_THREAD_MULTIPLE);
    // SAFETY: the standard makes a program's variables symmetric.
    let program = unsafe { Program::this_executable() };
    let runtime = Runtime::start(Job::init("")?, heap_size, program, is_threaded)?;
    let library = LIBRARY.get_or_init(|| Library {
        teams: Teams::new(&runtime),
        runtime,
        contexts: Contexts::default(),
        thread_level,
        process: std::process::id(),
        has_ended: AtomicBool::new(false),
    });
    library.contexts.open(&library.runtime);
    // SAFETY: the library is never unloaded.
    unsafe { on_exit(finalize_at_exit, std::ptr::null_mut()) };
    if library.runtime.world.pe() == 0 {
        introduce(library.runtime.base.memory.heap_len());
    }
    Ok(library)
}

fn introduce(heap_len: usize) {
    if settings::variable("VERSION").is_some() {
        let (ours, major, minor) =
            (env!("CARGO_PKG_VERSION"), SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION);
        eprintln!("{SHMEM_VENDOR_STRING} {ours}, OpenSHMEM {major}.{minor}");
    }
    if settings::variable("INFO").is_some() {
        eprintln!(
            "SHMEM_SYMMETRIC_SIZE  the size of each PE's heap, now {heap_len} bytes\n\
             SHMEM_VERSION         if set, print the version at start-up\n\
             SHMEM_INFO            if set, print this at start-up\n\
             SHMEM_DEBUG           if set, say why a call returns NULL or a failure\n\
             FERRY_CONFIG          the engine's settings; see `ferry info`"
        );
    }
}

unsafe extern "C" {
    /// glibc's `atexit` that is told the status.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A PE that fails must not wait for the others, and a forked child is no PE.
extern "C" fn finalize_at_exit(status: c_int, _: *mut c_void) {
    if status == 0 && library().is_ok_and(|library| library.process == std::process::id()) {
        finalize(Call(&"exit"));
    }
}

pub(super) fn end_job(status: c_int) -> ! {
    LIBRARY.get().inspect(|library| library.runtime.abort(status));
    std::process::exit(status)
}

pub(super) extern "C" fn init(call: Call) {
    call.run(|| start(SHMEM_THREAD_SERIALIZED));
}

pub(super) extern "C" fn start_pes(_: c_int, call: Call) {
    init(call);
}

pub(super) unsafe extern "C" fn init_thread(
    level: c_int,
    provided: *mut c_int,
    call: Call,
) -> c_int {
    let library = start(level).inspect_err(|error| call.report(error));
    if let (Ok(library), false) = (&library, provided.is_null()) {
        // SAFETY: the caller's promise.
        unsafe { provided.write(library.thread_level) };
    }
    library.is_err().into()
}

pub(super) unsafe extern "C" fn query_thread(provided: *mut c_int, call: Call) {
    // SAFETY: the caller's promise.
    call.run(|| unsafe { store(provided, started()?.thread_level) })
}

pub(super) extern "C" fn finalize(call: Call) {
    call.run(|| {
        let library = started()?;
        if library.has_ended.swap(true, Relaxed) {
            return Ok(());
        }
        library.contexts.close()?;
        library.runtime.finish()
    })
}

pub(super) extern "C" fn global_exit(status: c_int, _: Call) {
    end_job(status)
}

pub(super) extern "C" fn my_pe(call: Call) -> c_int {
    call.run(started).runtime.world.pe() as c_int
}

pub(super) extern "C" fn n_pes(call: Call) -> c_int {
    call.run(started).runtime.world.size() as c_int
}

pub(super) extern "C" fn pe_accessible(pe: c_int, call: Call) -> c_int {
    call.run(runtime).world.rank_of(pe as usize).is_ok().into()
}

pub(super) unsafe extern "C" fn get_version(major: *mut c_int, minor: *mut c_int, call: Call) {
    // SAFETY: the caller's promise.
    call.run(|| unsafe { store(major, SHMEM_MAJOR_VERSION).and(store(minor, SHMEM_MINOR_VERSION)) })
}

pub(super) unsafe extern "C" fn get_name(name: *mut c_char, call: Call) {
    let mut bytes = SHMEM_VENDOR_STRING.bytes().chain([0]).enumerate();
    // SAFETY: the caller's buffer has `SHMEM_MAX_NAME_LEN` bytes.
    call.run(|| bytes.try_for_each(|(at, byte)| unsafe { store(name.wrapping_add(at), byte as _) }))
}
