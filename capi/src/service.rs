//! One-sided operations of the embedder's own design.

use crate::arguments::{Data, check_buffer, give, given, slice};
use crate::context::{completion_of, ferry_completion_t, ferry_context_t, on};
use crate::memory::{ferry_region_t, ferry_remote_t};
use crate::status::{ferry_status_t, guard, invalid};
use ferry_btl::{Answer, Call, Outcome, Question, Service};
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

/// What a service returns for a call that it has carried out. A value from 1 to 255 refuses the call.
pub const FERRY_CALL_DONE: c_int = 0;
/// What a service returns for a call that it cannot carry out yet. The origin's later requests wait
/// with it, unless it is aside.
pub const FERRY_CALL_AGAIN: c_int = -1;

/// While the call waits, later requests overtake it, and a flush does not wait for it.
pub const FERRY_CALL_ASIDE: u32 = 1;
/// The call takes effect after every put, get, atomic and call that its context has started toward
/// that rank. Starting it may wait for them.
pub const FERRY_CALL_FENCE: u32 = 2;

/// One call, as its service sees it. All that comes from the origin is unchecked. Later releases may
/// add fields at the end.
#[repr(C)]
pub struct ferry_call_t {
    /// The rank that calls.
    pub origin: usize,
    /// The region's first byte.
    pub memory: *mut c_void,
    /// The region's size.
    pub length: usize,
    /// As the origin gave it.
    pub code: u16,
    /// As the origin gave it.
    pub argument: u64,
    /// What the origin wrote; not aligned.
    pub body: *const c_void,
    /// Its length.
    pub body_length: usize,
    /// Zeroed room for the reply; not aligned.
    pub reply: *mut c_void,
    /// Its length.
    pub reply_length: usize,
    /// A word that is 0 at first, and is kept for as long as the call is tried again.
    pub memo: *mut u64,
}

/// Carries out a call, even while its process computes. It runs on any thread, one call at a time,
/// and must not block or call ferry.
pub type ferry_service_t =
    Option<unsafe extern "C" fn(data: *mut c_void, call: *const ferry_call_t) -> c_int>;

struct InC(unsafe extern "C" fn(*mut c_void, *const ferry_call_t) -> c_int, Data);

impl Service for InC {
    fn serve(&self, call: &mut Call<'_>) -> Outcome {
        let call = ferry_call_t {
            origin: call.origin,
            memory: call.memory.cast(),
            length: call.len,
            code: call.code,
            argument: call.argument,
            body: call.body.as_ptr().cast(),
            body_length: call.body.len(),
            reply: call.reply.as_mut_ptr().cast(),
            reply_length: call.reply.len(),
            memo: call.memo,
        };
        // SAFETY: the embedder gave the service and its data together.
        match unsafe { (self.0)(self.1.get(), &call) } {
            FERRY_CALL_DONE => Outcome::Done,
            FERRY_CALL_AGAIN => Outcome::Again,
            code => Outcome::Refused(u8::try_from(code).unwrap_or(u8::MAX)),
        }
    }
}

/// Makes `service` answer the calls to this region, until the region is freed or gets another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_region_set_service(
    region: Option<&ferry_region_t>,
    service: ferry_service_t,
    data: *mut c_void,
) -> ferry_status_t {
    guard(|| {
        given(region, "region")?
            .0
            .set_service(Arc::new(InC(given(service, "service")?, Data(data))));
        Ok(())
    })
}

/// Gives the longest body, and the longest reply, of a call to this region: at least 800 bytes.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_call_limit(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    on(context, |context| {
        give(bytes, "bytes", || Ok(context.call_limit(&given(remote, "remote")?.0)?))
    })
}

/// Starts a call to the service of a region, in order with this context's other requests. `body` is
/// free on return, and `reply` is filled as the result of ferry_get is. A refusal goes to `done`, or
/// if that is NULL to the next flush. `flags` is a sum of FERRY_CALL_ASIDE and FERRY_CALL_FENCE, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_call(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    code: u16,
    argument: u64,
    flags: u32,
    body: *const c_void,
    body_length: usize,
    reply: *mut c_void,
    reply_length: usize,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    // SAFETY: the caller's promise, and the whole body is written.
    on(context, |context| unsafe {
        let body = slice(body.cast::<u8>(), body_length, "body")?;
        check_buffer(reply, reply_length, "reply")?;
        let question = Question::new(code, argument).body(body_length).reply(reply_length);
        let question = match flags {
            0 => question,
            FERRY_CALL_ASIDE => question.aside(),
            FERRY_CALL_FENCE => question.fence(),
            3 => question.aside().fence(),
            _ => return Err(invalid("`flags` has a bit that this ferry does not know")),
        };
        let answer = if reply_length > 0 || done.is_some() {
            Answer::Into(reply.cast())
        } else {
            Answer::None
        };
        let fill = |room: *mut u8| room.copy_from_nonoverlapping(body.as_ptr(), body.len());
        Ok(context.start_call(
            &given(remote, "remote")?.0,
            question,
            fill,
            answer,
            completion_of(done),
        )?)
    })
}
