//! Copies to and from memory that other threads or processes access at the same time.
//!
//! In Rust's model a plain copy that races is undefined, and atomics of the widths that make a copy
//! fast must not overlap others of another width. So these go through assembly, which acts as the
//! hardware does, and as a peer process would: each byte that is read is one that was written.

use super::os;
use std::arch::asm;
use std::ffi::c_void;

const LINE: usize = 64;
/// On AMD's CPUs, glibc leaves its quickest loop for a copy that exceeds the second cache.
const PIECE: usize = 256 << 10;
/// A longer copy is left whole, so that the C library can have it bypass the caches.
const LONGEST_IN_PIECES: usize = 32 << 20;

/// As `ptr::copy`, but either side may race. An aligned word moves in one piece.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes, and no reference points to bytes that race.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len == 8 {
            copy_block(from, to, 8);
        } else if len == 4 {
            copy_block(from, to, 4);
        } else if (1..=PIECE).contains(&len) {
            copy_long(from, to, len);
        } else if len != 0 {
            copy_in_pieces(from, to, len);
        }
    }
}

/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn copy_in_pieces(from: *const u8, to: *mut u8, len: usize) {
    let is_apart = from.addr().abs_diff(to.addr()) >= len;
    let piece = if is_apart && len <= LONGEST_IN_PIECES { PIECE } else { len };
    for start in (0..len).step_by(piece) {
        // SAFETY: the caller's promise.
        unsafe { copy_long(from.add(start), to.add(start), piece.min(len - start)) };
    }
}

/// As [`copy`], for a length that is known when this is compiled: a short one takes no call.
///
/// # Safety
/// As for that.
#[inline(always)]
pub unsafe fn copy_block(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        macro_rules! by {
            ($($line:literal),+; $($name:ident: $class:ident),+) => {
                // SAFETY: it accesses `len` bytes at each side, which the caller vouches for.
                return unsafe {
                    asm!(
                        $($line),+,
                        from = in(reg) from,
                        to = in(reg) to,
                        $($name = out($class) _,)+
                        options(nostack, preserves_flags),
                    )
                }
            };
        }
        // The C library may store a word twice, or in pieces.
        #[cfg(target_arch = "aarch64")]
        match len {
            2 => by!("ldrh {a:w}, [{from}]", "strh {a:w}, [{to}]"; a: reg),
            4 => by!("ldr {a:w}, [{from}]", "str {a:w}, [{to}]"; a: reg),
            8 => by!("ldr {a}, [{from}]", "str {a}, [{to}]"; a: reg),
            _ => {}
        }
        #[cfg(target_arch = "x86_64")]
        match len {
            1 => by!("movzx {a:e}, byte ptr [{from}]", "mov [{to}], {a:l}"; a: reg),
            2 => by!("movzx {a:e}, word ptr [{from}]", "mov [{to}], {a:x}"; a: reg),
            4 => by!("mov {a:e}, [{from}]", "mov [{to}], {a:e}"; a: reg),
            8 => by!("mov {a}, [{from}]", "mov [{to}], {a}"; a: reg),
            16 => by!("movups {a}, [{from}]", "movups [{to}], {a}"; a: xmm_reg),
            32 => by!(
                "movups {a}, [{from}]",
                "movups {b}, [{from} + 16]",
                "movups [{to}], {a}",
                "movups [{to} + 16], {b}";
                a: xmm_reg, b: xmm_reg
            ),
            _ => {}
        }
    }
    // SAFETY: the caller's promise.
    unsafe { copy_long(from, to, len) }
}

/// As [`copy`], for one of many scattered blocks. The CPU cannot guess where the `next` is, so its two
/// sides are fetched meanwhile, a line for each that is copied.
///
/// # Safety
/// As for that. `next` may be any addresses.
pub(crate) unsafe fn copy_and_prefetch(
    (from, to): (*const u8, *mut u8),
    len: usize,
    next: (*const u8, *mut u8),
) {
    /// In a longer block the CPU notices the stream by itself.
    const LONGEST: usize = 16 << 10;
    let is_apart = from.addr().abs_diff(to.addr()) >= len;
    let by_lines = cfg!(target_arch = "x86_64") && is_apart && len <= LONGEST;
    let whole = if by_lines { len / LINE * LINE } else { 0 };
    // SAFETY: the caller's promise, and the lines do not overlap.
    unsafe {
        for at in (0..whole).step_by(LINE) {
            os::prefetch(next.0.addr().wrapping_add(at));
            os::prefetch_for_store(next.1.addr().wrapping_add(at));
            copy_block(from.add(at), to.add(at), LINE / 2);
            copy_block(from.add(at + LINE / 2), to.add(at + LINE / 2), LINE / 2);
        }
        copy(from.add(whole), to.add(whole), len - whole);
    }
}

/// As [`copy`], but on x86-64 whole lines go past the caches. Later stores follow these.
///
/// # Safety
/// As for that, and the two sides do not overlap.
#[inline(never)]
pub(crate) unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    let start = len.min(to.addr().wrapping_neg() % LINE);
    let end = if cfg!(target_arch = "x86_64") { len - (len - start) % LINE } else { start };
    // SAFETY: the caller's promise, and each streamed store is aligned.
    unsafe {
        copy(from, to, start);
        copy(from.add(end), to.add(end), len - end);
        #[cfg(target_arch = "x86_64")]
        if start < end {
            for at in (start..end).step_by(LINE / 2) {
                asm!(
                    "movups {a}, [{from}]",
                    "movups {b}, [{from} + 16]",
                    "movntps [{to}], {a}",
                    "movntps [{to} + 16], {b}",
                    from = in(reg) from.add(at),
                    to = in(reg) to.add(at),
                    a = out(xmm_reg) _,
                    b = out(xmm_reg) _,
                    options(nostack, preserves_flags),
                );
            }
            asm!("sfence", options(nostack, preserves_flags));
        }
    }
}

#[inline(always)]
#[allow(clippy::pointers_in_nomem_asm_block, reason = "the assembly does not follow the pointer")]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    let mut memmove: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void =
        libc::memmove;
    // SAFETY: the assembly leaves the address as it is. The compiler can no longer take the call
    // for a copy of its own, so this is the C library's assembly on memory that the caller vouches for.
    unsafe {
        asm!("/* {} */", inout(reg) memmove, options(pure, nomem, nostack, preserves_flags));
        memmove(to.cast(), from.cast(), len);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_writes_just_its_bytes() {
        let source: Vec<u8> = (1..=80).collect();
        for (len, copy) in (0..70)
            .flat_map(|len| [(len, super::copy as unsafe fn(_, _, _)), (len, super::copy_block)])
        {
            let (mut into, mut expected) = ([0; 80], [0; 80]);
            // SAFETY: both have room.
            unsafe { copy(source[3..].as_ptr(), into[1..].as_mut_ptr(), len) };
            expected[1..=len].copy_from_slice(&source[3..][..len]);
            assert_eq!(into, expected);
        }
    }

    #[test]
    fn a_copy_of_several_pieces_may_overlap() {
        let len = 2 * super::PIECE + 3;
        for to in [0, 1, len - 1, len + 1, 2 * len - 1, 2 * len] {
            let mut bytes = Vec::from_iter((0..3 * len + 1).map(|it| (it % 251) as u8));
            let (mut expected, base) = (bytes.clone(), bytes.as_mut_ptr());
            expected.copy_within(len..2 * len, to);
            // SAFETY: both ranges are in the vector.
            unsafe { super::copy(base.add(len), base.add(to), len) };
            assert!(bytes == expected);
        }
    }

    #[test]
    fn a_streamed_copy_writes_just_its_bytes_at_any_alignment() {
        let source = Vec::from_iter((0..300).map(|it| (it % 251 + 1) as u8));
        for (len, at) in (0..300).flat_map(|len| (0..64).map(move |at| (len, at))) {
            let (mut into, mut expected) = ([0; 400], [0; 400]);
            expected[at..at + len].copy_from_slice(&source[..len]);
            // SAFETY: both have room.
            unsafe { super::stream(source.as_ptr(), into.as_mut_ptr().add(at), len) };
            assert_eq!(into, expected);
        }
    }

    #[test]
    fn a_copy_that_prefetches_may_overlap() {
        for (len, to) in (0..200).flat_map(|len| [0, 199, 201, 260, 399].map(|to| (len, to))) {
            let mut bytes = Vec::from_iter((0..600).map(|it| (it % 251) as u8));
            let (mut expected, base) = (bytes.clone(), bytes.as_mut_ptr());
            expected.copy_within(200..200 + len, to);
            let nowhere = (std::ptr::null(), std::ptr::null_mut());
            // SAFETY: both ranges are in the vector.
            unsafe { super::copy_and_prefetch((base.add(200), base.add(to)), len, nowhere) };
            assert_eq!(bytes, expected);
        }
    }
}
