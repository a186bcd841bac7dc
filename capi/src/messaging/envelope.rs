//! All of a message but its payload.

use super::address::ferry_address_t;
use crate::arguments::{given, growable, slice};
use crate::context::{ferry_completion_t, ferry_context_t, on};
use crate::message::ferry_port_t;
use crate::notice::{ferry_callback_t, to_closure};
use crate::status::{Outcome, ferry_status_t, invalid};
use ferry_btl::{MessageBuilder, Port, Priority, Stage};
use std::ffi::c_void;

/// Which messages leave, and are handled, first. Order holds within a priority.
#[repr(C)]
pub enum ferry_priority_t {
    /// Normal, or bulk from `bulk_threshold` bytes on.
    FERRY_PRIORITY_DEFAULT = 0,
    /// Overtakes the others.
    FERRY_PRIORITY_URGENT = 1,
    /// That of ferry_send.
    FERRY_PRIORITY_NORMAL = 2,
    /// Gives way to the others, even between its fragments.
    FERRY_PRIORITY_BULK = 3,
}

pub(super) const PRIORITIES: [Option<Priority>; 4] =
    [None, Some(Priority::Urgent), Some(Priority::Normal), Some(Priority::Bulk)];

/// How far a message has come.
#[repr(C)]
pub enum ferry_stage_t {
    /// The payload's memory is free again.
    FERRY_STAGE_LOCAL = 0,
    /// Every receiver's handler has run, or its ferry_recv has returned the message.
    FERRY_STAGE_REMOTE = 1,
}

/// More will follow, so small messages may travel together. The message leaves when its batch is
/// full, with the next one to that receiver which lacks this flag, or at the next progress.
pub const FERRY_SEND_MORE: u32 = 1;
/// Only the header travels. The receiver gets what it wants of the payload through
/// ferry_message_left_payload, and both stages are reached when it lets go of the message.
pub const FERRY_SEND_LEAVE_PAYLOAD: u32 = 2;

/// A completion or a callback that is notified, exactly once, when a message reaches a stage or
/// fails before it.
#[repr(C)]
pub struct ferry_listener_t {
    /// A ferry_stage_t.
    pub stage: u32,
    /// 0; room for later releases.
    pub flags: u32,
    /// Counts the message until then. It may be NULL.
    pub counter: *const ferry_completion_t,
    /// Runs then, in the progress of the sending context, and may do what a handler may.
    /// After a failure, ferry_last_error has the cause. It may be NULL.
    pub callback: ferry_callback_t,
    /// For the callback.
    pub data: *mut c_void,
}

/// All of a message but its payload. Zero it, and set `size` and what you need. Nothing that it
/// points to is needed after the call.
#[repr(C)]
pub struct ferry_envelope_t {
    /// sizeof(ferry_envelope_t).
    pub size: usize,
    /// The receivers. Several share one copy of the payload, and a stage is reached when it is for
    /// all of them.
    pub to: *const ferry_port_t,
    /// How many there are.
    pub to_count: usize,
    /// Chooses the handler.
    pub tag: u16,
    /// A ferry_priority_t.
    pub priority: u16,
    /// A sum of FERRY_SEND_MORE and FERRY_SEND_LEAVE_PAYLOAD, or 0.
    pub flags: u32,
    /// At most 256 bytes.
    pub header: *const c_void,
    /// Its length.
    pub header_length: usize,
    /// Unless NULL, the payload lands there, in a region of the receiver, before the handler runs.
    pub address: *const ferry_address_t,
    /// With any, a call fails only if it refuses its arguments, and then none is told.
    pub listeners: *const ferry_listener_t,
    /// How many there are.
    pub listener_count: usize,
}

/// Runs the body of a call on the message that `envelope` describes.
///
/// # Safety
/// The envelope and what it points to are valid.
#[inline]
pub(super) unsafe fn with_message(
    context: Option<&ferry_context_t>,
    envelope: *const ferry_envelope_t,
    work: impl FnOnce(MessageBuilder<'_>) -> Outcome,
) -> ferry_status_t {
    // SAFETY: the caller's promise, and all zeros are an envelope.
    on(context, |context| unsafe {
        given((!envelope.is_null()).then_some(()), "envelope")?;
        let envelope = growable(envelope, "envelope")?;
        let ports: Vec<Port>;
        let message = match slice(envelope.to, envelope.to_count, "to")? {
            &[to] => context.message(to, envelope.tag),
            all => {
                ports = all.iter().map(|&to| to.into()).collect();
                context.multicast(&ports, envelope.tag)
            }
        };
        work(envelope.describe(message)?)
    })
}

impl ferry_envelope_t {
    #[inline]
    unsafe fn describe<'a>(&self, mut message: MessageBuilder<'a>) -> Outcome<MessageBuilder<'a>> {
        match PRIORITIES.get(usize::from(self.priority)) {
            None => return Err(invalid("`priority` is no ferry_priority_t")),
            Some(&Some(priority)) => message = message.priority(priority),
            Some(None) => {}
        }
        if self.flags & !(FERRY_SEND_MORE | FERRY_SEND_LEAVE_PAYLOAD) != 0 {
            return Err(invalid("`flags` has a bit that this ferry does not know"));
        }
        if self.flags & FERRY_SEND_MORE != 0 {
            message = message.more();
        }
        if self.flags & FERRY_SEND_LEAVE_PAYLOAD != 0 {
            message = message.leave_payload();
        }
        // SAFETY: as for `with_message`.
        unsafe {
            if let Some(address) = self.address.as_ref() {
                message = message.to_address(address.into());
            }
            for listener in slice(self.listeners, self.listener_count, "listeners")? {
                message = listener.listen(message)?;
            }
            Ok(message.header(slice(self.header.cast(), self.header_length, "header")?))
        }
    }
}

impl ferry_listener_t {
    unsafe fn listen<'a>(&self, mut message: MessageBuilder<'a>) -> Outcome<MessageBuilder<'a>> {
        if self.flags != 0 {
            return Err(invalid("a listener's `flags` has a bit that this ferry does not know"));
        }
        let stage = [Stage::Local, Stage::Remote].get(self.stage as usize);
        let stage = *stage.ok_or_else(|| invalid("`stage` is no ferry_stage_t"))?;
        // SAFETY: as for `with_message`.
        if let Some(counter) = unsafe { self.counter.as_ref() } {
            message = message.count(stage, &counter.0);
        }
        // SAFETY: the embedder gave the callback and its data together.
        Ok(match unsafe { to_closure(self.callback, self.data) } {
            Some(callback) => message.then(stage, callback),
            None => message,
        })
    }
}
