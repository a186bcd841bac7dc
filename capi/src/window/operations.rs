//! Operations on windows, in their general forms.

use super::{ferry_window_t, on_window};
use crate::arguments::given;
use crate::context::{completion_of, ferry_completion_t, ferry_context_t};
use crate::datatype::{datatype_of, ferry_datatype_t};
use crate::status::{Outcome, ferry_status_t, invalid};
use ferry_rma::raw::{Items, Place};
use ferry_rma::{Datatype, Op};
use std::ffi::c_void;

/// A null base is fine where the offsets are addresses.
#[inline(always)]
fn items<'a>(
    base: *const c_void,
    count: usize,
    datatype: Option<&'a ferry_datatype_t>,
    name: &'static str,
) -> Outcome<Items<'a>> {
    #[cold]
    fn check_addresses(count: usize, datatype: &Datatype, name: &'static str) -> Outcome {
        given(datatype.span(count).filter(|span| span.is_empty() || span.start >= 4096), name)
            .map(drop)
    }
    let datatype = datatype_of(datatype, "datatype")?;
    if base.is_null() {
        check_addresses(count, datatype, name)?;
    }
    Ok(Items::new(base.cast(), count, datatype))
}

/// Copies `count` items of `datatype` to `target_count` items of `target_type`, at `displacement`
/// in the units of `rank`. The two sides hold the same elements; the receiving one may have room for
/// more. The source is in use until `done`, which may be NULL, or until a flush, local or not, or the
/// end of the epoch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_put(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    count: usize,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    target_count: usize,
    target_type: Option<&ferry_datatype_t>,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            let place = Place::new(
                rank,
                displacement,
                target_count,
                datatype_of(target_type, "target_type")?,
            );
            // SAFETY: the caller's promise.
            Ok(unsafe {
                window.put(
                    via,
                    items(source, count, datatype, "source")?,
                    place,
                    completion_of(done),
                )
            }?)
        },
    )
}

/// Starts to read items from the window of `rank`. The arguments are those of ferry_window_put. The
/// result is there when `done`, which may be NULL, or after a flush or the end of the epoch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_get(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    result: *mut c_void,
    count: usize,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    target_count: usize,
    target_type: Option<&ferry_datatype_t>,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            let place = Place::new(
                rank,
                displacement,
                target_count,
                datatype_of(target_type, "target_type")?,
            );
            // SAFETY: the caller's promise.
            Ok(unsafe {
                window.get(
                    via,
                    items(result, count, datatype, "result")?,
                    place,
                    completion_of(done),
                )
            }?)
        },
    )
}

#[inline(always)]
pub(super) fn op_of(op: u32) -> Outcome<Op> {
    u8::try_from(op).ok().and_then(Op::from_code).ok_or_else(|| invalid("`op` is no ferry_op_t"))
}

/// As ferry_window_put, but combines the elements with a ferry_op_t, each atomically. Accumulates
/// of one origin to one element keep their order. The source is free on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_accumulate(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    count: usize,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    target_count: usize,
    target_type: Option<&ferry_datatype_t>,
    op: u32,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            let place = Place::new(
                rank,
                displacement,
                target_count,
                datatype_of(target_type, "target_type")?,
            );
            // SAFETY: the caller's promise.
            Ok(unsafe {
                window.accumulate(
                    via,
                    op_of(op)?,
                    items(source, count, datatype, "source")?,
                    None,
                    place,
                    None,
                )
            }?)
        },
    )
}

/// As ferry_window_accumulate, and gets what was there before as ferry_window_get does.
/// FERRY_OP_NO_OP ignores the source, its count and its type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_get_accumulate(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    count: usize,
    datatype: Option<&ferry_datatype_t>,
    result: *mut c_void,
    result_count: usize,
    result_type: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    target_count: usize,
    target_type: Option<&ferry_datatype_t>,
    op: u32,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            let place = Place::new(
                rank,
                displacement,
                target_count,
                datatype_of(target_type, "target_type")?,
            );
            let (op, result) = (op_of(op)?, items(result, result_count, result_type, "result")?);
            let source =
                if op == Op::NoOp { result } else { items(source, count, datatype, "source")? };
            // SAFETY: the caller's promise.
            Ok(unsafe {
                window.accumulate(via, op, source, Some(result), place, completion_of(done))
            }?)
        },
    )
}

/// Adds to one of the 64 signals of `rank`, inside an epoch. Whoever sees the sum also sees what
/// this thread's context has started toward that rank before.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_signal(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: usize,
    signal: usize,
    amount: u64,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.signal(via, rank, signal, amount)?))
}
