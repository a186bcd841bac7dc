//! What C passes in, and where results go.

use crate::status::{Outcome, invalid};
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

#[inline(always)]
pub(crate) fn given<T>(argument: Option<T>, name: &'static str) -> Outcome<T> {
    #[cold]
    fn is_null(name: &'static str) -> crate::status::Failed {
        invalid(format_args!("`{name}` is NULL"))
    }
    argument.ok_or_else(|| is_null(name))
}

/// Checks where a result goes before `work` makes it.
#[inline(always)]
pub(crate) fn give<T>(
    out: Option<&mut MaybeUninit<T>>,
    name: &'static str,
    work: impl FnOnce() -> Outcome<T>,
) -> Outcome {
    given(out, name)?.write(work()?);
    Ok(())
}

pub(crate) fn boxed<T>(handle: T) -> Outcome<*mut T> {
    Ok(Box::into_raw(Box::new(handle)))
}

/// # Safety
/// `items` is valid for `count` items, unless it is null or there are none.
#[inline]
pub(crate) unsafe fn slice<'a, T>(
    items: *const T,
    count: usize,
    name: &'static str,
) -> Outcome<&'a [T]> {
    check_host_buffer(items.cast(), count.saturating_mul(size_of::<T>()), name)?;
    // SAFETY: the caller's promise.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } })
}

/// # Safety
/// As for [`slice`], and writable.
pub(crate) unsafe fn bytes_mut<'a>(
    bytes: *mut c_void,
    len: usize,
    name: &'static str,
) -> Outcome<&'a mut [u8]> {
    check_host_buffer(bytes, len, name)?;
    Ok(if len == 0 {
        &mut []
    } else {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(bytes.cast(), len) }
    })
}

#[inline]
pub(crate) fn check_buffer(bytes: *const c_void, len: usize, name: &'static str) -> Outcome {
    if len > isize::MAX as usize {
        return Err(invalid(format_args!("`{name}` cannot have {len} bytes")));
    }
    given((len == 0 || !bytes.is_null()).then_some(()), name)
}

#[inline(always)]
pub(crate) fn is_on_device(bytes: *const c_void, len: usize) -> bool {
    len > 0 && ferry_btl::device::kind_of(bytes.cast()) != ferry_btl::MemoryKind::Host
}

#[inline]
fn check_host_buffer(bytes: *const c_void, len: usize, name: &'static str) -> Outcome {
    if is_on_device(bytes, len) {
        return Err(invalid(format_args!("`{name}` is a GPU's memory; copy it to the host first")));
    }
    check_buffer(bytes, len, name)
}

/// Null is the empty string.
///
/// # Safety
/// `text` is null or terminated.
pub(crate) unsafe fn text<'a>(text: *const c_char, name: &'static str) -> Outcome<&'a str> {
    // SAFETY: the caller's promise.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    text.to_str().map_err(|_| invalid(format_args!("`{name}` is not valid UTF-8")))
}

/// Writes `text` and a NUL.
///
/// # Safety
/// `buffer` has `room` bytes.
pub(crate) unsafe fn write_text(text: &str, buffer: *mut c_char, room: usize) -> Outcome {
    // SAFETY: the caller's promise.
    let buffer = unsafe { bytes_mut(buffer.cast(), room, "buffer")? };
    let short =
        || invalid(format_args!("the buffer needs {} bytes, and has {room}", text.len() + 1));
    buffer
        .get_mut(..=text.len())
        .ok_or_else(short)?
        .copy_from_slice(&[text.as_bytes(), &[0]].concat());
    Ok(())
}

/// Reads a struct that starts with its size, and whose later fields are zero unless it has them.
///
/// # Safety
/// `from` is null or has the size that it states, and all zeros are a `T`.
pub(crate) unsafe fn growable<T>(from: *const T, name: &'static str) -> Outcome<T> {
    let mut ours = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(&size) = from.cast::<usize>().as_ref() {
            if !(size_of::<usize>()..=4096).contains(&size) {
                return Err(invalid(format_args!("set `{name}->size` to the size of the struct")));
            }
            let bytes = std::slice::from_raw_parts(from.cast::<u8>(), size);
            let (known, newer) = bytes.split_at(size.min(size_of::<T>()));
            if newer.iter().any(|&byte| byte != 0) {
                return Err(invalid(format_args!(
                    "`{name}` sets a field of a newer ferry than this"
                )));
            }
            ours.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        }
        Ok(ours.assume_init())
    }
}

/// What the embedder hands to its own callbacks.
#[derive(Clone, Copy)]
pub(crate) struct Data(pub(crate) *mut c_void);

// SAFETY: ferry never looks at it, and the header says on which threads callbacks run.
unsafe impl Send for Data {}
// SAFETY: as above.
unsafe impl Sync for Data {}

impl Data {
    /// A closure that used the field would capture only the bare pointer.
    pub(crate) fn get(self) -> *mut c_void {
        self.0
    }
}
