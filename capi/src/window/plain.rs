//! Operations on plain bytes and on single items, whose few arguments make them the fastest. Each
//! first tries mapped memory, and else jumps to a function of the same signature, so that the first
//! needs no frame of its own.

use super::operations::op_of;
use super::{ferry_window_t, on_window};
use crate::arguments::check_buffer;
use crate::context::{completion_of, ferry_completion_t, ferry_context_t};
use crate::datatype::{datatype_of, ferry_datatype_t};
use crate::status::ferry_status_t::{self, FERRY_OK};
use ferry_rma::Op;
use ferry_rma::raw::{Bytes, Items, Place, RawWindow};
use std::ffi::c_void;

/// The window of a call that may do without a context.
#[inline(always)]
fn without_context<'a>(
    window: Option<&'a ferry_window_t>,
    context: Option<&ferry_context_t>,
    buffer: *const c_void,
) -> Option<&'a RawWindow> {
    (context.is_none() && !buffer.is_null()).then_some(&window?.0)
}

/// As ferry_window_put, for `length` adjacent bytes on both sides and with no completion.
/// `displacement` is still in the units of `rank`. With no bytes the buffer may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_put_bytes(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    length: usize,
    rank: usize,
    displacement: usize,
) -> ferry_status_t {
    let bytes = Bytes { rank, displacement, len: length };
    // SAFETY: the caller's promise.
    unsafe {
        match without_context(window, context, source) {
            Some(window) if window.try_put(source.cast(), bytes) => FERRY_OK,
            _ => put_bytes(window, context, source, length, rank, displacement),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn put_bytes(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    length: usize,
    rank: usize,
    displacement: usize,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            check_buffer(source, length, "source")?;
            let bytes = Bytes { rank, displacement, len: length };
            // SAFETY: the caller's promise.
            Ok(unsafe { window.put_bytes(via, source.cast(), bytes) }?)
        },
    )
}

/// Starts to read `length` adjacent bytes from the window of `rank`, at a `displacement` in that
/// rank's units. They are there after a flush or the end of the epoch. With no bytes the buffer may
/// be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_get_bytes(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    result: *mut c_void,
    length: usize,
    rank: usize,
    displacement: usize,
) -> ferry_status_t {
    let bytes = Bytes { rank, displacement, len: length };
    // SAFETY: the caller's promise.
    unsafe {
        match without_context(window, context, result) {
            Some(window) if window.try_get(result.cast(), bytes) => FERRY_OK,
            _ => get_bytes(window, context, result, length, rank, displacement),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn get_bytes(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    result: *mut c_void,
    length: usize,
    rank: usize,
    displacement: usize,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            check_buffer(result, length, "result")?;
            let bytes = Bytes { rank, displacement, len: length };
            // SAFETY: the caller's promise.
            Ok(unsafe { window.get_bytes(via, result.cast(), bytes) }?)
        },
    )
}

/// As ferry_window_get_accumulate, for one item of `datatype` on every side. A NULL `result`
/// means that nothing is fetched; neither buffer is ever given by addresses in the datatype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_accumulate_one(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    result: *mut c_void,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    op: u32,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    let place = datatype.map(|datatype| Place::new(rank, displacement, 1, &datatype.0));
    // SAFETY: the caller's promise.
    unsafe {
        match (without_context(window, context, source), place) {
            (Some(window), Some(place))
                if op == Op::Sum as u32 && window.try_add(source.cast(), result.cast(), place) =>
            {
                FERRY_OK
            }
            _ => accumulate_one(
                window,
                context,
                source,
                result,
                datatype,
                rank,
                displacement,
                op,
                done,
            ),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn accumulate_one(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    source: *const c_void,
    result: *mut c_void,
    datatype: Option<&ferry_datatype_t>,
    rank: usize,
    displacement: usize,
    op: u32,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            let (op, datatype) = (op_of(op)?, datatype_of(datatype, "datatype")?);
            let source = if op == Op::NoOp && !result.is_null() { result } else { source };
            check_buffer(source, 1, "source")?;
            let one = |base: *const c_void| Items::new(base.cast(), 1, datatype);
            let result = (!result.is_null()).then(|| one(result));
            let place = Place::new(rank, displacement, 1, datatype);
            // SAFETY: the caller's promise.
            Ok(unsafe {
                window.accumulate(via, op, one(source), result, place, completion_of(done))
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
    let is_given = !expected.is_null() && !result.is_null();
    let place = datatype.map(|datatype| Place::new(rank, displacement, 1, &datatype.0));
    // SAFETY: the caller's promise.
    unsafe {
        match (without_context(window, context, value), place) {
            (Some(window), Some(place))
                if is_given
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
