//! The symmetric heap, pointers into other PEs, and locks.

use super::Call;
use super::setup::runtime;
use super::team::TeamHandle;
use crate::runtime::Fill;
use crate::{Error, Result};
use std::ffi::{c_int, c_long};
use std::ptr::null_mut;

/// A full heap is the one failure that the program is told of.
fn or_null(call: Call, work: impl FnOnce() -> Result<*mut u8>) -> *mut u8 {
    call.run(|| match work() {
        Err(error @ Error::HeapFull { .. }) => {
            call.debug(&error);
            Ok(null_mut())
        }
        outcome => outcome,
    })
}

fn allocate(len: usize, alignment: usize, fill: Fill, call: Call) -> *mut u8 {
    let runtime = call.run(runtime);
    if len == 0 { null_mut() } else { or_null(call, || runtime.allocate(len, alignment, fill)) }
}

pub(super) extern "C" fn malloc(len: usize, call: Call) -> *mut u8 {
    allocate(len, 1, Fill::Anything, call)
}

/// All of the heap suits atomics and signals equally well.
pub(super) extern "C" fn malloc_with_hints(len: usize, _: c_long, call: Call) -> *mut u8 {
    malloc(len, call)
}

pub(super) extern "C" fn calloc(count: usize, size: usize, call: Call) -> *mut u8 {
    allocate(count.saturating_mul(size), 1, Fill::Zeros, call)
}

pub(super) extern "C" fn align(alignment: usize, len: usize, call: Call) -> *mut u8 {
    if !alignment.is_power_of_two() {
        call.debug(&Error::invalid(format!("the alignment {alignment} is not a power of two")));
        return null_mut();
    }
    allocate(len, alignment, Fill::Anything, call)
}

pub(super) extern "C" fn realloc(block: *mut u8, len: usize, call: Call) -> *mut u8 {
    if block.is_null() {
        malloc(len, call)
    } else if len == 0 {
        free(block, call);
        null_mut()
    } else {
        or_null(call, || runtime()?.reallocate(block, len))
    }
}

pub(super) extern "C" fn free(block: *mut u8, call: Call) {
    if !block.is_null() {
        let runtime = call.run(runtime);
        call.run(|| runtime.release(block).and_then(|()| runtime.barrier(&runtime.world)));
    }
}

pub(super) extern "C" fn ptr(address: *const u8, pe: c_int, call: Call) -> *mut u8 {
    call.run(runtime).world.pointer(address, pe as usize).ok().flatten().unwrap_or(null_mut())
}

pub(super) unsafe extern "C" fn team_ptr(
    team: TeamHandle,
    address: *const u8,
    pe: c_int,
    call: Call,
) -> *mut u8 {
    call.run(runtime);
    // SAFETY: the caller's promise.
    let pointer = unsafe { team.get() }.and_then(|it| it.team.pointer(address, pe as usize));
    pointer.ok().flatten().unwrap_or(null_mut())
}

pub(super) extern "C" fn addr_accessible(address: *const u8, pe: c_int, call: Call) -> c_int {
    call.run(runtime).world.pointer(address, pe as usize).is_ok().into()
}

pub(super) extern "C" fn set_lock(lock: *mut c_long, call: Call) {
    call.run(|| runtime()?.set_lock(lock.cast()))
}

pub(super) extern "C" fn test_lock(lock: *mut c_long, call: Call) -> c_int {
    (!call.run(|| runtime()?.try_lock(lock.cast()))).into()
}

pub(super) extern "C" fn clear_lock(lock: *mut c_long, call: Call) {
    call.run(|| runtime()?.clear_lock(lock.cast()))
}
