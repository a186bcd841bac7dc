//! The memory of GPUs.

use crate::arguments::{boxed, check_buffer, give};
use crate::context::{ferry_context_t, on};
use crate::engine::{engine_of, ferry_engine_t};
use crate::memory::ferry_region_t;
use crate::status::{ferry_status_t, guard, invalid};
use ferry_btl::{MemoryKind, device};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Where the caller's memory lives.
#[repr(C)]
pub enum ferry_memory_t {
    /// Anything that the CPU can load and store.
    FERRY_MEMORY_HOST = 0,
    /// An NVIDIA GPU's.
    FERRY_MEMORY_CUDA = 1,
    /// An AMD GPU's.
    FERRY_MEMORY_ROCM = 2,
}

const KINDS: [MemoryKind; 3] = [MemoryKind::Host, MemoryKind::Cuda, MemoryKind::Rocm];

/// Returns how many GPUs this process can use. It has none until an engine is open. With one, a
/// GPU's memory may be any region, landing or window, and the buffer of any put, get or payload.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_gpu_count() -> usize {
    device::gpus().len()
}

/// Tells whether the memory that a program allocates on a GPU is recognized as such.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_detects_memory() -> bool {
    device::is_detecting()
}

/// Returns the ferry_memory_t of the byte at `address`.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_memory_kind(address: *const c_void) -> u32 {
    let kind = device::kind_of(address.cast());
    KINDS.iter().position(|&known| known == kind).unwrap_or(0) as u32
}

/// Copies between memory of any kinds, and waits until the bytes are there. The two do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_copy(
    to: *mut c_void,
    from: *const c_void,
    length: usize,
) -> ferry_status_t {
    guard(|| {
        check_buffer(to, length, "to").and_then(|()| check_buffer(from, length, "from"))?;
        // SAFETY: the caller's promise.
        Ok(unsafe { device::copy(from.cast(), to.cast(), length) }?)
    })
}

/// Allocates and exposes `length` zeroed bytes on the GPU with this number, aligned to 256.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_allocate_on_gpu(
    engine: Option<&ferry_engine_t>,
    gpu: usize,
    length: usize,
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    guard(|| {
        give(region, "region", || {
            boxed(ferry_region_t(engine_of(engine)?.allocate_on_gpu(gpu, length)?))
        })
    })
}

/// Works like ferry_region_register, for memory whose ferry_memory_t the caller states. A GPU's is
/// registered piece by piece, as peers reach it. So the range may have memory mapped into it later,
/// but what is mapped stays until the region is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_region_register_kind(
    engine: Option<&ferry_engine_t>,
    address: *mut c_void,
    length: usize,
    kind: u32,
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    guard(|| {
        give(region, "region", || {
            let kind =
                *KINDS.get(kind as usize).ok_or_else(|| invalid("`kind` is no ferry_memory_t"))?;
            check_buffer(address, length, "address")?;
            // SAFETY: the caller's promise.
            boxed(ferry_region_t(unsafe {
                engine_of(engine)?.register_kind(address.cast(), length, kind)?
            }))
        })
    })
}

/// Makes the context belong to the GPU with this number, so that the connections which it makes from
/// now on go through that GPU's network device, and the windows that it allocates on a GPU lie there.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_set_gpu(
    context: Option<&ferry_context_t>,
    gpu: usize,
) -> ferry_status_t {
    on(context, |context| Ok(context.set_gpu(gpu)?))
}
