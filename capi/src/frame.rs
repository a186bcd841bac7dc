//! Frames.

use crate::arguments::given;
use crate::context::{completion_of, ferry_completion_t, ferry_context_t};
use crate::message::ferry_port_t;
use crate::status::{ferry_status_t, guard};
use ferry_btl::Posted;
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// The longest frame, in bytes, on every lane.
pub const FERRY_MAX_FRAME: usize = 66000;
const _: () = assert!(FERRY_MAX_FRAME == ferry_btl::MAX_FRAME);

/// What became of a frame or an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum ferry_posted_t {
    /// The transport has the frame, or the operation is over.
    FERRY_POSTED_DONE = 0,
    /// It goes on as the context makes progress.
    FERRY_POSTED_QUEUED = 1,
    /// Nothing was sent. Make progress, and try again.
    FERRY_POSTED_BUSY = 2,
}

impl From<Posted> for ferry_posted_t {
    #[inline(always)]
    fn from(posted: Posted) -> Self {
        match posted {
            Posted::Done => Self::FERRY_POSTED_DONE,
            Posted::Queued => Self::FERRY_POSTED_QUEUED,
            Posted::Busy => Self::FERRY_POSTED_BUSY,
        }
    }
}

/// Fills in the `length` bytes of a frame. It must not call ferry.
pub type ferry_frame_writer_t =
    Option<unsafe extern "C" fn(data: *mut c_void, frame: *mut c_void, length: usize)>;

/// Reads a frame, whose bytes are aligned to 8 and last until it returns.
pub type ferry_frame_handler_t = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        source: ferry_port_t,
        tag: u16,
        frame: *const c_void,
        length: usize,
    ),
>;

/// Sends a frame of at most FERRY_MAX_FRAME bytes with a tag from 0 to 4095, and never waits. `write`
/// fills it in, mostly in the lane's own memory. Frames between two contexts keep their order.
///
/// The answer is busy while the connection is being made, and while the lane or the receiver's
/// `send_window` is full; nothing was sent then, even if `write` has run. `done`, which may be NULL,
/// counts a queued frame until it has left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_send_frame(
    context: Option<&ferry_context_t>,
    to: ferry_port_t,
    tag: u16,
    length: usize,
    write: ferry_frame_writer_t,
    data: *mut c_void,
    done: Option<&ferry_completion_t>,
    posted: Option<&mut MaybeUninit<ferry_posted_t>>,
) -> ferry_status_t {
    guard(
        #[inline(always)]
        move || {
            let (posted, write) = (given(posted, "posted")?, given(write, "write")?);
            given(context, "context")?.with_inlined(
                #[inline(always)]
                move |context| {
                    // SAFETY: the embedder gave the writer and its data together.
                    let write = move |frame: &mut [u8]| unsafe {
                        write(data, frame.as_mut_ptr().cast(), length)
                    };
                    let outcome =
                        context.send_frame(to, tag, length, completion_of(done), write)?;
                    posted.write(outcome.into());
                    Ok(())
                },
            )
        },
    )
}

/// Makes progress as ferry_progress does, and gives `handler` the frames that have come, in their
/// order. It never blocks. `events` may be NULL.
///
/// The handler may use `context` for anything but freeing it, and meanwhile other threads may use a
/// shared one. No other frame of the context is handled until it returns. It should not wait for the
/// frame's sender, who may need the frame's room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_poll_frames(
    context: Option<&ferry_context_t>,
    handler: ferry_frame_handler_t,
    data: *mut c_void,
    events: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    guard(
        #[inline(always)]
        move || {
            let (handle, handler) = (given(context, "context")?, given(handler, "handler")?);
            let count = handle.with_inlined(
                #[inline(always)]
                move |context| {
                    Ok(context.poll_frames(
                        #[inline(always)]
                        move |context, frame| {
                            let (source, bytes) = (frame.source(), frame.bytes());
                            let (tag, start, length) = (frame.tag(), bytes.as_ptr(), bytes.len());
                            let source = ferry_port_t {
                                rank: source.rank(),
                                context: source.context() as u32,
                            };
                            // SAFETY: the embedder gave the handler and its data together.
                            handle.reenter(context, move || unsafe {
                                handler(data, source, tag, start.cast(), length)
                            });
                        },
                    )?)
                },
            )?;
            events.map(|events| events.write(count));
            Ok(())
        },
    )
}
