//! Knowing that nothing is left.

use crate::arguments::{boxed, give, given};
use crate::context::{ferry_context_t, on};
use crate::engine::{engine_of, ferry_engine_t};
use crate::job::ferry_job_t;
use crate::status::{ferry_status_t, guard};
use ferry_btl::Activity;
use std::mem::MaybeUninit;

/// Work of the embedder's own, such as a queued task. No rank is quiescent while one lives.
pub struct ferry_activity_t(#[expect(dead_code, reason = "it is only dropped")] Activity);

/// Begin it in the handler that brings the work, and end it after sending what the work causes.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_activity_begin(
    engine: Option<&ferry_engine_t>,
    activity: Option<&mut MaybeUninit<*mut ferry_activity_t>>,
) -> ferry_status_t {
    guard(|| give(activity, "activity", || boxed(ferry_activity_t(engine_of(engine)?.activity()))))
}

/// Ends an activity of ferry_activity_begin, so that it no longer keeps the job from being
/// quiescent. It frees the handle, and ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_activity_end(activity: Option<Box<ferry_activity_t>>) {
    drop(activity);
}

/// Gives whether no message, completion, callback or activity is left on any rank. It is collective,
/// and runs the handlers of `context`; other contexts are up to their users.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_is_quiescent(
    job: Option<&ferry_job_t>,
    context: Option<&ferry_context_t>,
    quiescent: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    on(context, |context| {
        give(quiescent, "quiescent", || Ok(given(job, "job")?.job.is_quiescent(context)?))
    })
}

/// Makes progress until the job is quiescent. It is collective.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_job_quiesce(
    job: Option<&ferry_job_t>,
    context: Option<&ferry_context_t>,
) -> ferry_status_t {
    on(context, |context| Ok(given(job, "job")?.job.quiesce(context)?))
}
