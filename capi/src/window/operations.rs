//! Operations on windows. Each first tries the short path, and else jumps to a function of the same
//! signature, so that the first needs no frame of its own.

use super::{ferry_window_t, on_window};
use crate::arguments::{check_buffer, given};
use crate::context::{completion_of, ferry_completion_t, ferry_context_t};
use crate::datatype::{datatype_of, ferry_datatype_t};
use crate::status::ferry_status_t::FERRY_OK;
use crate::status::{Outcome, ferry_status_t, invalid};
use ferry_rma::raw::{Items, Place, RawWindow};
use ferry_rma::{Datatype, Op};
use std::ffi::c_void;
use std::ptr::null_mut;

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

/// The window and the place of a call whose two sides are alike, and which may need no context.
#[inline(always)]
fn short_path<'a>(
    window: Option<&'a ferry_window_t>,
    context: Option<&ferry_context_t>,
    base: *const c_void,
    own: (usize, Option<&ferry_datatype_t>),
    (rank, displacement): (usize, usize),
    theirs: (usize, Option<&'a ferry_datatype_t>),
) -> Option<(&'a RawWindow, Place<'a>)> {
    let is_alike = own.0 == theirs.0 && std::ptr::eq(own.1?, theirs.1?);
    let place = Place::new(rank, displacement, theirs.0, &theirs.1?.0);
    (is_alike && context.is_none() && !base.is_null()).then_some((&window?.0, place))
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
    // SAFETY: the caller's promise.
    unsafe {
        match short_path(
            window,
            context,
            source,
            (count, datatype),
            (rank, displacement),
            (target_count, target_type),
        ) {
            Some((window, place)) if window.try_put(source.cast(), place) => FERRY_OK,
            _ => put(
                window,
                context,
                source,
                count,
                datatype,
                rank,
                displacement,
                target_count,
                target_type,
                done,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn put(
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

/// As ferry_window_put, the other way.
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
    // SAFETY: the caller's promise.
    unsafe {
        match short_path(
            window,
            context,
            result,
            (count, datatype),
            (rank, displacement),
            (target_count, target_type),
        ) {
            Some((window, place)) if window.try_get(result.cast(), place) => FERRY_OK,
            _ => get(
                window,
                context,
                result,
                count,
                datatype,
                rank,
                displacement,
                target_count,
                target_type,
                done,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn get(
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
fn op_of(op: u32) -> Outcome<Op> {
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
    // SAFETY: the caller's promise.
    unsafe {
        match short_path(
            window,
            context,
            source,
            (count, datatype),
            (rank, displacement),
            (target_count, target_type),
        ) {
            Some((window, place))
                if op == Op::Sum as u32 && window.try_add(source.cast(), null_mut(), place) =>
            {
                FERRY_OK
            }
            _ => accumulate(
                window,
                context,
                source,
                count,
                datatype,
                rank,
                displacement,
                target_count,
                target_type,
                op,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn accumulate(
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
    // SAFETY: the caller's promise.
    unsafe {
        match short_path(
            window,
            context,
            source,
            (count, datatype),
            (rank, displacement),
            (target_count, target_type),
        ) {
            Some((window, place))
                if !result.is_null()
                    && result_count == count
                    && result_type.map(std::ptr::from_ref) == datatype.map(std::ptr::from_ref)
                    && op == Op::Sum as u32
                    && window.try_add(source.cast(), result.cast(), place) =>
            {
                FERRY_OK
            }
            _ => get_accumulate(
                window,
                context,
                source,
                count,
                datatype,
                result,
                result_count,
                result_type,
                rank,
                displacement,
                target_count,
                target_type,
                op,
                done,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn get_accumulate(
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

/// Stores `value` in one integer of a scalar `datatype` if that equals `expected`, and gets what was
/// there before as ferry_window_get does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_compare_swap(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    expected: *const c_void,
    value: *const c_void,
    result: *mut c_void,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    let one = (1, datatype);
    // SAFETY: the caller's promise.
    unsafe {
        match short_path(window, context, value, one, (rank, displacement), one) {
            Some((window, place))
                if !expected.is_null()
                    && !result.is_null()
                    && window.try_compare_swap(
                        expected.cast(),
                        value.cast(),
                        result.cast(),
                        place,
                    ) =>
            {
                FERRY_OK
            }
            _ => compare_swap(
                window,
                context,
                expected,
                value,
                result,
                datatype,
                rank,
                displacement,
                done,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn compare_swap(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    expected: *const c_void,
    value: *const c_void,
    result: *mut c_void,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            check_buffer(value, 1, "value").and_then(|()| check_buffer(expected, 1, "expected"))?;
            check_buffer(result, 1, "result")?;
            let (place, done) = (
                Place::new(rank, displacement, 1, datatype_of(datatype, "datatype")?),
                completion_of(done),
            );
            // SAFETY: the caller's promise.
            Ok(unsafe {
                window.compare_swap(via, expected.cast(), value.cast(), result.cast(), place, done)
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
