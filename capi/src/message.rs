//! Active messages.

use crate::arguments::{Data, boxed, check_buffer, give, given, is_on_device, slice};
use crate::context::{ferry_context_t, on};
use crate::engine::{engine_of, ferry_engine_t};
use crate::memory::ferry_remote_t;
use crate::rdma::one_or_all;
use crate::status::{ferry_status_t, guard};
use ferry_btl::{Message, Port, Posted, device};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Duration;

/// In place of a tag, it gives a handler every message whose tag has no other.
pub const FERRY_ANY_TAG: u16 = 0xffff;
const _: () = assert!(FERRY_ANY_TAG == ferry_btl::ANY_TAG);

/// A context of some rank.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ferry_port_t {
    /// The rank, as this engine numbers it.
    pub rank: usize,
    /// The context's id. It need not be in use yet: its messages wait for it.
    pub context: u32,
}

impl From<ferry_port_t> for Port {
    #[inline]
    fn from(port: ferry_port_t) -> Self {
        Self::new(port.rank, port.context as usize)
    }
}

/// A message that has arrived.
pub struct ferry_message_t(pub(crate) Message);

/// Runs on the thread that makes progress. It may send, put, get and wait, but only through the
/// `context` that it is given. Both handles end with the call.
pub type ferry_handler_t = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        context: *const ferry_context_t,
        message: *mut ferry_message_t,
    ),
>;

/// Runs `handler` for each message with this tag, from 0 to 4095 or FERRY_ANY_TAG. Messages that came
/// earlier were kept, and are handled first. A NULL handler frees the tag.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_set_handler(
    engine: Option<&ferry_engine_t>,
    tag: u16,
    handler: ferry_handler_t,
    data: *mut c_void,
) -> ferry_status_t {
    guard(|| {
        let (engine, data) = (engine_of(engine)?, Data(data));
        let Some(handler) = handler else { return Ok(engine.remove_handler(tag)?) };
        Ok(engine.on(tag, move |context, message| {
            let mut lent = ferry_message_t(std::mem::take(message));
            // SAFETY: the embedder gave the handler and its data together.
            ferry_context_t::lend(context, |context| unsafe {
                handler(data.get(), context, &mut lent)
            });
            *message = lent.0;
        })?)
    })
}

/// Sends a message with a header of at most 256 bytes, and waits until the transport has all of it.
/// Inside a handler it does not wait, but queues a copy. Messages between two contexts keep their
/// order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send(
    context: Option<&ferry_context_t>,
    to: ferry_port_t,
    tag: u16,
    header: *const c_void,
    header_length: usize,
    payload: *const c_void,
    payload_length: usize,
) -> ferry_status_t {
    on(context, |context| {
        // SAFETY: the caller's promise.
        unsafe {
            let header = slice(header.cast(), header_length, "header")?;
            check_buffer(payload, payload_length, "payload")?;
            Ok(match is_on_device(payload, payload_length) {
                true => context
                    .message(to, tag)
                    .header(header)
                    .send_from(payload.cast(), payload_length),
                false => {
                    context.send(to, tag, header, slice(payload.cast(), payload_length, "payload")?)
                }
            }?)
        }
    })
}

/// Works like ferry_send, without waiting. `taken` is false if the queue is full and nothing was
/// sent: make progress, and try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_post(
    context: Option<&ferry_context_t>,
    to: ferry_port_t,
    tag: u16,
    header: *const c_void,
    header_length: usize,
    payload: *const c_void,
    payload_length: usize,
    taken: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    on(context, |context| {
        give(taken, "taken", || {
            // SAFETY: the caller's promise.
            unsafe {
                let (header, mut payload) =
                    (slice(header.cast(), header_length, "header")?, payload);
                check_buffer(payload, payload_length, "payload")?;
                let mut copy = is_on_device(payload, payload_length)
                    .then(|| context.buffer(payload_length))
                    .transpose()?;
                if let Some(copy) = &mut copy {
                    device::copy(payload.cast(), copy.as_mut_ptr(), payload_length)?;
                    payload = copy.as_ptr().cast();
                }
                Ok(context.post(
                    to,
                    tag,
                    header,
                    slice(payload.cast(), payload_length, "payload")?,
                )? != Posted::Busy)
            }
        })
    })
}

/// Waits for the next message with a tag that has no handler. Free it with ferry_message_free.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_recv(
    context: Option<&ferry_context_t>,
    tag: u16,
    message: Option<&mut MaybeUninit<*mut ferry_message_t>>,
) -> ferry_status_t {
    on(context, |context| give(message, "message", || boxed(ferry_message_t(context.recv(tag)?))))
}

/// Works like ferry_recv, for a message from `rank` or from FERRY_ALL_RANKS. With a rank, only the
/// loss of that one fails it. `message` becomes NULL once the time has passed, or after a ferry_wake.
/// UINT64_MAX is no limit.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_recv_from(
    context: Option<&ferry_context_t>,
    rank: i64,
    tag: u16,
    nanoseconds: u64,
    message: Option<&mut MaybeUninit<*mut ferry_message_t>>,
) -> ferry_status_t {
    on(context, |context| {
        give(message, "message", || {
            let found = context.recv_from(
                one_or_all(rank),
                tag,
                Some(Duration::from_nanos(nanoseconds)),
            )?;
            found.map_or(Ok(std::ptr::null_mut()), |found| boxed(ferry_message_t(found)))
        })
    })
}

/// Takes the next message with a tag that has no handler, or gives NULL if none has come. Unlike
/// Rust's `try_recv`, it makes one round of progress to find one. Free the message with
/// ferry_message_free.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_try_recv(
    context: Option<&ferry_context_t>,
    tag: u16,
    message: Option<&mut MaybeUninit<*mut ferry_message_t>>,
) -> ferry_status_t {
    on(context, |context| {
        give(message, "message", || {
            if let Some(found) = context.try_recv(tag)? {
                return boxed(ferry_message_t(found));
            }
            if context.progress()? > 0
                && let Some(found) = context.try_recv(tag)?
            {
                return boxed(ferry_message_t(found));
            }
            Ok(std::ptr::null_mut())
        })
    })
}

/// Takes a message from its handler, to read it later on any thread. An empty one stays behind.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_keep(
    context: Option<&ferry_context_t>,
    message: Option<&mut ferry_message_t>,
    kept: Option<&mut MaybeUninit<*mut ferry_message_t>>,
) -> ferry_status_t {
    on(context, |context| {
        give(kept, "kept", || {
            boxed(ferry_message_t(context.keep(&mut given(message, "message")?.0)))
        })
    })
}

/// Works like ferry_message_keep, but the message counts as handled only once it is freed. Until then
/// its sender does not reach the remote stage, and has no credit back for it. The acknowledgement
/// leaves with this context's next progress after that.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_defer(
    context: Option<&ferry_context_t>,
    message: Option<&mut ferry_message_t>,
    kept: Option<&mut MaybeUninit<*mut ferry_message_t>>,
) -> ferry_status_t {
    on(context, |context| {
        give(kept, "kept", || {
            boxed(ferry_message_t(context.defer(&mut given(message, "message")?.0)))
        })
    })
}

/// If the payload was left with its sender, this gives a read-only region that holds it, and its
/// `length`. Else `payload` becomes NULL. The region can be read until the message ends. Free the
/// handle with ferry_remote_free.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_left_payload(
    message: Option<&ferry_message_t>,
    payload: Option<&mut MaybeUninit<*mut ferry_remote_t>>,
    length: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    guard(|| {
        give(payload, "payload", || {
            let left = given(message, "message")?.0.left_payload();
            given(length, "length")?.write(left.map_or(0, |left| left.len()));
            left.map_or(Ok(std::ptr::null_mut()), |left| boxed(ferry_remote_t(left.clone())))
        })
    })
}

/// Frees a message that was received or kept. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_free(message: Option<Box<ferry_message_t>>) {
    drop(message);
}

/// Returns who sent the message, which is where a reply goes. NULL gives a rank that does not exist.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_source(message: Option<&ferry_message_t>) -> ferry_port_t {
    let source = message.map_or(Port::new(usize::MAX, 0), |message| message.0.source());
    ferry_port_t { rank: source.rank(), context: source.context() as u32 }
}

pub(crate) fn lend(bytes: Option<&[u8]>, length: Option<&mut MaybeUninit<usize>>) -> *const c_void {
    length.map(|length| length.write(bytes.map_or(0, <[u8]>::len)));
    bytes.map_or(std::ptr::null(), |bytes| bytes.as_ptr().cast())
}

/// Returns the message's header. `length` may be NULL. A NULL message gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_header(
    message: Option<&ferry_message_t>,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_void {
    lend(message.map(|message| message.0.header()), length)
}

/// Returns the message's payload, aligned to 64 bytes unless a placer chose where it lies. `length`
/// may be NULL. A NULL message gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_message_payload(
    message: Option<&ferry_message_t>,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_void {
    let Some((start, len)) = message.and_then(|message| message.0.landing()) else {
        return lend(message.map(|message| message.0.payload()), length);
    };
    length.map(|length| length.write(len));
    start.cast()
}
