//! Taking and giving back the pages of a shared mapping.

use crate::base::os::page_size;
use crate::base::procfs;
use std::io::{Error, Result};

/// Between two looks at the free memory, which other ranks may be taking too.
const STEP: usize = 64 << 20;

/// Makes the pages exist, and fails where a store would raise SIGBUS. With `needs_memory`, it
/// also fails where going on would make the kernel end some process.
///
/// # Safety
/// The bytes are mapped for writing, and start at a page.
pub(super) unsafe fn populate(start: *mut u8, len: usize, needs_memory: bool) -> Result<()> {
    for done in (0..len).step_by(STEP) {
        let (at, left) = (start.wrapping_add(done), len - done);
        if needs_memory
            && len >= STEP
            && let Some(free) = procfs::available_memory().filter(|&free| free < left as u64)
        {
            return Err(Error::other(format!("only {} MiB of memory are free", free >> 20)));
        }
        // SAFETY: the caller's promise, and neither way changes a byte.
        let populated = unsafe {
            match check(libc::madvise(at.cast(), left.min(STEP), libc::MADV_POPULATE_WRITE).into())
            {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                    touch(at, left.min(STEP))
                }
                populated => populated,
            }
        };
        populated.map_err(|error| match error.raw_os_error() {
            Some(libc::EFAULT) => Error::from_raw_os_error(libc::ENOSPC),
            _ => error,
        })?;
    }
    Ok(())
}

/// For kernels before 5.14. The kernel adds 0 to a word of each page, and so takes the fault.
///
/// # Safety
/// As for [`populate`].
unsafe fn touch(start: *mut u8, len: usize) -> Result<()> {
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let call = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    (0..len).step_by(page_size()).try_for_each(|offset| {
        let word = start.wrapping_add(offset);
        // SAFETY: the caller's promise. The addition is atomic, and nobody is woken.
        check(unsafe { libc::syscall(libc::SYS_futex, word, call, 0, 0usize, word, add_zero) })
    })
}

/// Takes the pages out of this process, and with `for_everyone` frees them. If the kernel refuses,
/// they go with their segment.
///
/// # Safety
/// The bytes are whole pages of a shared mapping. With `for_everyone`, nobody needs their contents.
pub(super) unsafe fn release(start: *mut u8, len: usize, for_everyone: bool) {
    let advice = if for_everyone { libc::MADV_REMOVE } else { libc::MADV_DONTNEED };
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(start.cast(), len, advice) };
}

fn check(status: libc::c_long) -> Result<()> {
    if status < 0 { Err(Error::last_os_error()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_keep_the_bytes_and_report_a_missing_page() {
        let (file, page) = (tempfile::tempfile().unwrap(), page_size());
        std::os::unix::fs::FileExt::write_all_at(&file, &vec![7; page], 0).unwrap();
        // The second page lies beyond the file's end.
        let memory = memmap2::MmapOptions::new().len(2 * page).map_raw(&file).unwrap();
        let start = memory.as_mut_ptr();
        // SAFETY: both pages are mapped for writing, and only the first is read.
        unsafe {
            populate(start, page, true).and_then(|()| touch(start, page)).unwrap();
            assert!(populate(start, 2 * page, true).is_err() && touch(start, 2 * page).is_err());
            assert_eq!(start.cast::<u32>().read(), 0x0707_0707);
        }
    }
}
