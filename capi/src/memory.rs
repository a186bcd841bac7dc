//! Memory that peers may access.

use crate::arguments::{boxed, check_buffer, give, given};
use crate::engine::{engine_of, ferry_engine_t};
use crate::rdma::FERRY_ALL_RANKS;
use crate::status::{ferry_status_t, guard, invalid};
use ferry_btl::{Access, Engine, LongKey, MappableMemory, Region, Remote, RemoteKey};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Memory that every rank which has its key may read and write.
pub struct ferry_region_t(pub(crate) Region);

/// A region of some rank, ready to be accessed.
pub struct ferry_remote_t(pub(crate) Remote);

/// Names a region to any rank. It is plain bytes: send it any way you like. In Rust they are those of
/// `RemoteKey::to_bytes`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ferry_key_t {
    /// Not for the embedder to read.
    pub opaque: [u8; 32],
    /// Room for later releases.
    pub reserved: [u8; 16],
}

const _: () = assert!(size_of::<ferry_key_t>() == RemoteKey::SIZE);

impl From<RemoteKey> for ferry_key_t {
    fn from(key: RemoteKey) -> Self {
        Self { opaque: zerocopy::transmute!(key), reserved: [0; 16] }
    }
}

impl From<&ferry_key_t> for RemoteKey {
    fn from(key: &ferry_key_t) -> Self {
        zerocopy::transmute!(key.opaque)
    }
}

/// A key that also has those of its owner's NICs, so that a peer need not ask for them. It is plain
/// bytes: send it any way you like.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ferry_long_key_t {
    /// Not for the embedder to read.
    pub opaque: [u8; 120],
}

/// Allocates and exposes `length` zeroed bytes, aligned to a page. Ranks on this host map them.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_allocate(
    engine: Option<&ferry_engine_t>,
    length: usize,
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    guard(|| give(region, "region", || boxed(ferry_region_t(engine_of(engine)?.allocate(length)?))))
}

/// Exposes the caller's memory, which may be a GPU's, and stays valid until the region is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_region_register(
    engine: Option<&ferry_engine_t>,
    address: *mut c_void,
    length: usize,
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe { register_by(Engine::register, engine, (address, length), region) }
}

unsafe fn register_by(
    register: unsafe fn(&Engine, *mut u8, usize) -> ferry_btl::Result<Region>,
    engine: Option<&ferry_engine_t>,
    (address, length): (*mut c_void, usize),
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    guard(|| {
        give(region, "region", || {
            check_buffer(address, length, "address")?;
            // SAFETY: the caller's promise.
            boxed(ferry_region_t(unsafe { register(engine_of(engine)?, address.cast(), length)? }))
        })
    })
}

/// Works like ferry_region_register, for a buffer that is exposed again and again, such as a send
/// buffer. A NIC's registration of it comes from the cache, so it serves no atomics. No peer may use
/// the key after the region is freed: a NIC would still let it reach those pages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_region_register_cached(
    engine: Option<&ferry_engine_t>,
    address: *mut c_void,
    length: usize,
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe { register_by(Engine::register_cached, engine, (address, length), region) }
}

/// By their address.
static MAPPABLE: Mutex<BTreeMap<usize, MappableMemory>> = Mutex::new(BTreeMap::new());

/// Allocates memory as malloc does, aligned to 64 and to `alignment`, which is a power of two. Once it
/// is registered, or is in a window, ranks on this host load and store it. Since nothing waits for
/// those, peers must have ended theirs before the region is freed. It needs no engine. When shared
/// memory runs short, it is private memory. A forked child shares it with its parent.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_mappable_new(
    length: usize,
    alignment: usize,
    address: Option<&mut MaybeUninit<*mut c_void>>,
) -> ferry_status_t {
    guard(|| {
        give(address, "address", || {
            let memory = MappableMemory::new(length, alignment)?;
            let address = memory.as_ptr();
            MAPPABLE.lock().insert(address.addr(), memory);
            Ok(address.cast())
        })
    })
}

/// Frees what ferry_mappable_new has given. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_mappable_free(address: *mut c_void) -> ferry_status_t {
    guard(|| {
        let is_known = address.is_null() || { MAPPABLE.lock().remove(&address.addr()) }.is_some();
        is_known.then_some(()).ok_or_else(|| invalid("`address` is not from ferry_mappable_new"))
    })
}

/// Frees a region. It waits for accesses that are under way, and later ones fail. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_free(region: Option<Box<ferry_region_t>>) {
    drop(region);
}

/// Returns the region's first byte. NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_base(region: Option<&ferry_region_t>) -> *mut c_void {
    region.map_or(std::ptr::null_mut(), |region| region.0.as_ptr().cast())
}

/// Gives the key that another rank passes to ferry_remote_open.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_key(
    region: Option<&ferry_region_t>,
    key: Option<&mut MaybeUninit<ferry_key_t>>,
) -> ferry_status_t {
    guard(|| give(key, "key", || Ok(given(region, "region")?.0.key().into())))
}

/// Gives the key that `rank` passes to ferry_remote_open_long. If that rank may come by a NIC, this
/// registers the region now, and spares the rank a round trip. With FERRY_ALL_RANKS it does not.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_long_key(
    engine: Option<&ferry_engine_t>,
    region: Option<&ferry_region_t>,
    rank: i64,
    key: Option<&mut MaybeUninit<ferry_long_key_t>>,
) -> ferry_status_t {
    guard(|| {
        give(key, "key", || {
            let (engine, region) = (engine_of(engine)?, &given(region, "region")?.0);
            let key = match rank {
                FERRY_ALL_RANKS => region.key().into(),
                rank => engine.long_key(region, rank as usize)?,
            };
            Ok(ferry_long_key_t { opaque: zerocopy::transmute!(key) })
        })
    })
}

/// Makes a key to the `length` bytes at `offset` alone, in which offsets count from the first of them.
/// This rank refuses any access that the key does not allow, so nobody maps such a part. It works until
/// it is revoked or the region is freed.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_share(
    region: Option<&ferry_region_t>,
    offset: usize,
    length: usize,
    read_only: bool,
    key: Option<&mut MaybeUninit<ferry_key_t>>,
) -> ferry_status_t {
    let (bytes, access) = (
        offset..offset.wrapping_add(length),
        if read_only { Access::ReadOnly } else { Access::ReadWrite },
    );
    guard(|| give(key, "key", || Ok(given(region, "region")?.0.share(bytes, access)?.into())))
}

/// Ends a key of ferry_region_share. It waits for accesses that are under way, and later ones fail.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_revoke(
    region: Option<&ferry_region_t>,
    key: Option<&ferry_key_t>,
) -> ferry_status_t {
    guard(|| Ok(given(region, "region")?.0.revoke(given(key, "key")?.into())?))
}

/// Opens the region that `key` names. It does not communicate, but may map memory, so keep the
/// handle.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_remote_open(
    engine: Option<&ferry_engine_t>,
    key: Option<&ferry_key_t>,
    remote: Option<&mut MaybeUninit<*mut ferry_remote_t>>,
) -> ferry_status_t {
    guard(|| {
        give(remote, "remote", || {
            let key = given(key, "key")?.into();
            boxed(ferry_remote_t(engine_of(engine)?.remote(key)?))
        })
    })
}

/// Works like ferry_remote_open, for a key from ferry_region_long_key.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_remote_open_long(
    engine: Option<&ferry_engine_t>,
    key: Option<&ferry_long_key_t>,
    remote: Option<&mut MaybeUninit<*mut ferry_remote_t>>,
) -> ferry_status_t {
    guard(|| {
        give(remote, "remote", || {
            let key: LongKey = zerocopy::transmute!(given(key, "key")?.opaque);
            boxed(ferry_remote_t(engine_of(engine)?.remote_long(&key)?))
        })
    })
}

/// Frees the handle. Operations that were started with it go on. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_remote_free(remote: Option<Box<ferry_remote_t>>) {
    drop(remote);
}

/// Returns the region's first byte if this process can load and store it, and else NULL. The pointer
/// is valid while the handle lives.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_remote_base(remote: Option<&ferry_remote_t>) -> *mut c_void {
    remote.and_then(|remote| remote.0.as_ptr()).unwrap_or_default().cast()
}

/// Returns whether a lane of this engine caches registrations, and so must be told of freed memory.
/// NULL gives false.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_engine_caches_registrations(engine: Option<&ferry_engine_t>) -> bool {
    engine.is_some_and(|engine| !engine.bound.engine.registration_stats().is_empty())
}

/// With `memory_hooks=external`, the host calls this before every munmap, heap trim, madvise and the
/// like. It does not allocate, and any thread may call it, inside malloc too.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_report_freed(address: *const c_void, length: usize) {
    ferry_btl::report_freed(address.addr(), length);
}
