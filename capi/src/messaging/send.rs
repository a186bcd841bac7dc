//! The ways to give a payload, and back-pressure.

use super::envelope::{ferry_envelope_t, with_message};
use crate::arguments::{boxed, check_buffer, give, given, slice};
use crate::context::{ferry_context_t, on};
use crate::status::{ferry_status_t, invalid};
use ferry_btl::{Lines, PayloadKind, SendBuffer};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Works like ferry_send. Like each call below that sends, it first waits while the receiver is
/// congested, unless it is inside a handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send_message(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    payload: *const c_void,
    length: usize,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |message| {
            check_buffer(payload, length, "payload")?;
            Ok(message.send_from(payload.cast(), length)?)
        })
    }
}

/// Sends the payload from where it lies, without waiting for the transport. It stays unchanged
/// until FERRY_STAGE_LOCAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send_in_place(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    payload: *const c_void,
    length: usize,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |message| {
            check_buffer(payload, length, "payload")?;
            Ok(message.start(payload.cast(), length)?)
        })
    }
}

/// A part of a payload.
#[repr(C)]
pub struct ferry_piece_t {
    /// Its first byte.
    pub start: *const c_void,
    /// Its length.
    pub length: usize,
}

/// Sends a copy of the pieces, joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send_pieces(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    pieces: *const ferry_piece_t,
    count: usize,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |message| {
            let pieces = slice(pieces, count, "pieces")?.iter();
            pieces
                .clone()
                .try_for_each(|piece| check_buffer(piece.start, piece.length, "start"))?;
            let line = |it: &ferry_piece_t| {
                (it.start.cast(), Lines { len: it.length, stride: 0, count: 1 })
            };
            Ok(message.gather_from(pieces.map(line))?)
        })
    }
}

/// Sends a copy of `count` lines of `length` bytes, joined. Each starts `stride` bytes after the
/// one before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send_lines(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    first: *const c_void,
    length: usize,
    stride: usize,
    count: usize,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |message| {
            let lines = Lines { len: length, stride, count };
            let extent =
                lines.extent().ok_or_else(|| invalid("the lines reach past the end of memory"))?;
            check_buffer(first, extent, "first")?;
            Ok(message.gather_from([(first.cast(), lines)])?)
        })
    }
}

/// A buffer of the engine, to write a payload into on any thread.
pub struct ferry_buffer_t(SendBuffer);

/// Lends `length` zeroed bytes, aligned to 64.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_buffer_new(
    context: Option<&ferry_context_t>,
    length: usize,
    buffer: Option<&mut MaybeUninit<*mut ferry_buffer_t>>,
) -> ferry_status_t {
    on(context, |context| give(buffer, "buffer", || boxed(ferry_buffer_t(context.buffer(length)?))))
}

/// Returns the buffer's first byte. NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_buffer_base(buffer: Option<&mut ferry_buffer_t>) -> *mut c_void {
    buffer.map_or(std::ptr::null_mut(), |buffer| buffer.0.as_mut_ptr().cast())
}

/// Gives a buffer back unsent. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_buffer_free(buffer: Option<Box<ferry_buffer_t>>) {
    drop(buffer);
}

/// Sends the first `length` bytes of the buffer, and frees the handle even if that fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send_buffer(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    buffer: Option<Box<ferry_buffer_t>>,
    length: usize,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |message| {
            Ok(message.commit(given(buffer, "buffer")?.0, length)?)
        })
    }
}

/// Waits until all that was started on the context has left this process, batches included.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_send_queued(context: Option<&ferry_context_t>) -> ferry_status_t {
    on(context, |context| {
        context.send_queued();
        Ok(())
    })
}

/// Gives whether sending this message would first wait for room. No listener is told.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_is_congested(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    congested: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |message| {
            give(congested, "congested", || Ok(message.is_congested()))
        })
    }
}

/// Gives the longest payload that is worth sending as this one message: `in_place`, or copied from a
/// buffer, pieces or lines. With `mind_congestion` it is no more than could leave now, which may be
/// 0. No listener is told.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_recommended_payload(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    in_place: bool,
    mind_congestion: bool,
    length: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    let kind = if in_place { PayloadKind::InPlace } else { PayloadKind::Packed };
    // SAFETY: the caller's promise.
    unsafe {
        with_message(context, envelope, |mut message| {
            give(length, "length", || Ok(message.recommended_payload(kind, mind_congestion)?))
        })
    }
}
