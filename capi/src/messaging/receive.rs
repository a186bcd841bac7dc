//! Where payloads land, and the buffers that hold them.

use super::address::ferry_address_t;
use super::envelope::PRIORITIES;
use crate::arguments::{Data, given};
use crate::context::{ferry_context_t, on};
use crate::engine::{engine_of, ferry_engine_t};
use crate::message::{ferry_message_t, ferry_port_t};
use crate::status::{ferry_status_t, guard};
use ferry_btl::Landing;
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Returns where the `length` bytes of a payload land, or NULL for a buffer of the engine. The
/// memory may be a GPU's. It is in use until the message ends, or until the engine closes if the
/// message fails. It
/// runs inside UCT's progress, on any thread: it must not block or call ferry.
pub type ferry_placer_t = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        source: ferry_port_t,
        header: *const c_void,
        header_length: usize,
        length: usize,
    ) -> *mut c_void,
>;

/// Lets `placer` say where each payload of 4 KiB or more with this tag lands. It replaces an
/// earlier one, and goes with the tag's handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_set_placer(
    engine: Option<&ferry_engine_t>,
    tag: u16,
    placer: ferry_placer_t,
    data: *mut c_void,
) -> ferry_status_t {
    guard(|| {
        let (placer, data) = (given(placer, "placer")?, Data(data));
        Ok(engine_of(engine)?.place(tag, move |it| {
            let source =
                ferry_port_t { rank: it.source.rank(), context: it.source.context() as u32 };
            // SAFETY: the embedder gave the placer and its data together, and vouches for its answer.
            unsafe {
                let start =
                    placer(data.get(), source, it.header.as_ptr().cast(), it.header.len(), it.len);
                (!start.is_null()).then(|| Landing::at(start.cast(), it.len))
            }
        })?)
    })
}

/// Returns whether the message was sent to an address. If so, its payload is empty, and this gives
/// the address and how many bytes have landed there. Either result may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_address(
    message: Option<&ferry_message_t>,
    address: Option<&mut MaybeUninit<ferry_address_t>>,
    length: Option<&mut MaybeUninit<usize>>,
) -> bool {
    let Some((place, len)) = message.and_then(|message| message.0.address()) else { return false };
    address.map(|address| address.write(place.into()));
    length.map(|length| length.write(len));
    true
}

/// Returns the ferry_priority_t that the message travelled with. NULL gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_priority(message: Option<&ferry_message_t>) -> u16 {
    let priority = message.map(|message| message.0.priority());
    PRIORITIES.iter().position(|&known| known == priority).unwrap_or(0) as u16
}

/// Tells how a context uses its pool of buffers: the bytes that it keeps for reuse, how often it had
/// no buffer to give, and how many messages and buffers the embedder holds. Each may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_pool(
    context: Option<&ferry_context_t>,
    spare_bytes: Option<&mut MaybeUninit<usize>>,
    misses: Option<&mut MaybeUninit<u64>>,
    lent: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    on(context, |context| {
        let pool = context.pool_stats();
        spare_bytes.map(|it| it.write(pool.spare_bytes));
        misses.map(|it| it.write(pool.misses));
        lent.map(|it| it.write(pool.lent));
        Ok(())
    })
}

/// Fails if a message or a buffer has not been freed, and says how many of which context.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_check_leaks(engine: Option<&ferry_engine_t>) -> ferry_status_t {
    guard(|| Ok(engine_of(engine)?.check_leaks()?))
}
