//! Engines without a job, for hosts that add peers themselves.

use crate::arguments::{give, given, slice, text};
use crate::context::{ferry_context_t, on};
use crate::options::{ferry_options_t, read_options};
use crate::status::{ferry_status_t, guard, invalid};
use ferry_btl::{Counter, Engine, LaneStats, OwnedEngine};
use parking_lot::Mutex;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

/// What the contexts of one process share.
pub struct ferry_engine_t {
    pub(crate) bound: ferry_context_t,
}

impl ferry_engine_t {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self { bound: ferry_context_t::bound(engine) }
    }
}

#[inline]
pub(crate) fn engine_of(engine: Option<&ferry_engine_t>) -> crate::status::Outcome<&Engine> {
    Ok(&given(engine, "engine")?.bound.engine)
}

struct Opened {
    handle: Box<ferry_engine_t>,
    name: String,
    clients: usize,
    _engine: OwnedEngine,
}

static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

/// Opens an engine whose only peer is itself, as rank 0 unless `options` gives another. It does
/// not communicate. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_engine_open(
    options: *const ferry_options_t,
    engine: Option<&mut MaybeUninit<*mut ferry_engine_t>>,
) -> ferry_status_t {
    guard(|| {
        give(engine, "engine", || {
            // SAFETY: the caller's promise.
            let ((options, name), mut opened) = (unsafe { read_options(options)? }, OPENED.lock());
            let index = opened
                .iter()
                .position(|it| !name.is_empty() && it.name == name)
                .unwrap_or(opened.len());
            if index == opened.len() {
                let engine = Engine::open(options)?;
                opened.push(Opened {
                    handle: Box::new(ferry_engine_t::new(&engine)),
                    name,
                    clients: 0,
                    _engine: engine,
                });
            }
            opened[index].clients += 1;
            Ok(&raw mut *opened[index].handle)
        })
    })
}

/// Undoes one ferry_engine_open. The last sends what is queued, and closes the engine without
/// waiting for peers. Handles that were made from it then fail, and still have to be freed.
///
/// It gives up, with a warning, once nothing has left for two seconds. If something waits in a
/// private context, the engine stays open until that context is freed or makes further progress. That
/// call then waits as this one would have.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_engine_close(engine: *mut ferry_engine_t) -> ferry_status_t {
    guard(|| {
        let mut opened = OPENED.lock();
        let index = opened.iter().position(|it| std::ptr::eq(&*it.handle, engine));
        let index =
            index.ok_or_else(|| invalid("`engine` is not from ferry_engine_open, or is closed"))?;
        opened[index].clients -= 1;
        let last = (opened[index].clients == 0).then(|| opened.swap_remove(index));
        drop((opened, last));
        Ok(())
    })
}

/// Gives the address that another process passes to ferry_engine_add_peer. The bytes live as long as
/// the engine.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_engine_address(
    engine: Option<&ferry_engine_t>,
    address: Option<&mut MaybeUninit<*const c_void>>,
    length: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    guard(|| {
        let (bytes, length) = (engine_of(engine)?.address(), given(length, "length")?);
        give(address, "address", || Ok(bytes.as_ptr().cast()))?;
        length.write(bytes.len());
        Ok(())
    })
}

/// Makes the engine with this address a peer, and gives its rank in this engine. It does not
/// communicate, and adding a peer again gives the same rank. One that was lost or removed gets a new one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_engine_add_peer(
    engine: Option<&ferry_engine_t>,
    address: *const c_void,
    length: usize,
    rank: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    guard(|| {
        give(rank, "rank", || {
            // SAFETY: the caller's promise.
            Ok(engine_of(engine)?.add_peer(unsafe { slice(address.cast(), length, "address")? })?)
        })
    })
}

/// Gives up a peer as if it were lost, and tells it so. Operations toward it fail, and its messages
/// that nobody receives within about a second are dropped. Callbacks of ferry_on_loss run, but no progress
/// fails for it. It waits for nothing: a private context lets go of its part at its next progress.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_engine_remove_peer(
    engine: Option<&ferry_engine_t>,
    rank: usize,
) -> ferry_status_t {
    guard(|| Ok(engine_of(engine)?.remove_peer(rank)?))
}

/// Gives whether `rank` is on this host, and not walled off from our memory by a namespace.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_peer_shares_host(
    engine: Option<&ferry_engine_t>,
    rank: usize,
    shares: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    guard(|| give(shares, "shares", || Ok(engine_of(engine)?.shares_host_with(rank)?)))
}

/// Whether the engine has a lane of this transport, such as "tcp". It is false if either is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_engine_has_transport(
    engine: Option<&ferry_engine_t>,
    transport: *const c_char,
) -> bool {
    // SAFETY: the caller's promise.
    let (Ok(engine), Ok(name)) = (engine_of(engine), unsafe { text(transport, "transport") })
    else {
        return false;
    };
    engine.stats().iter().any(|lane| lane.transport() == name)
}

/// Sums one counter, such as "messages", "puts" or "bytes", over all contexts: for the lanes of one
/// transport, or with NULL for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_engine_counter(
    engine: Option<&ferry_engine_t>,
    transport: *const c_char,
    counter: *const c_char,
    value: Option<&mut MaybeUninit<u64>>,
) -> ferry_status_t {
    guard(|| {
        // SAFETY: the caller's promise.
        give(value, "value", || unsafe { sum(&engine_of(engine)?.stats(), transport, counter) })
    })
}

/// Works like ferry_engine_counter, for one context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_context_counter(
    context: Option<&ferry_context_t>,
    transport: *const c_char,
    counter: *const c_char,
    value: Option<&mut MaybeUninit<u64>>,
) -> ferry_status_t {
    on(context, |context| {
        // SAFETY: the caller's promise.
        give(value, "value", || unsafe { sum(&context.stats(), transport, counter) })
    })
}

/// # Safety
/// Each name is null or terminated.
unsafe fn sum(
    lanes: &[LaneStats],
    transport: *const c_char,
    counter: *const c_char,
) -> crate::status::Outcome<u64> {
    // SAFETY: the caller's promise.
    let (transport, name) = unsafe { (text(transport, "transport")?, text(counter, "counter")?) };
    let Some(&counter) = Counter::ALL.iter().find(|counter| counter.name() == name) else {
        let names: Vec<_> = Counter::ALL.iter().map(|counter| counter.name()).collect();
        return Err(invalid(format_args!(
            "there is no counter `{name}`, only {}",
            names.join(", ")
        )));
    };
    let lanes = lanes.iter().filter(|lane| transport.is_empty() || lane.transport() == transport);
    Ok(lanes.map(|lane| lane.get(counter)).sum())
}
