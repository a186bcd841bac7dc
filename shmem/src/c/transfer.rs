//! Put and get. Each fast path ends in a jump to the general one, and so needs no stack frame.

use super::constants::*;
use super::context::ContextHandle;
use super::{Call, bytes_of};
use crate::Error;
use crate::runtime::{Due, Strides, Update};
use ferry_btl::AtomicOp;
use std::ffi::c_int;
use zerocopy::FromBytes;

macro_rules! contiguous {
    ($($name:ident, $slowly:ident: $try:ident, $general:ident, $due:ident;)*) => {$(
        #[inline(never)]
        pub(super) unsafe extern "C" fn $name<T>(
            to: *mut T, from: *const T, count: usize, pe: c_int, context: ContextHandle, call: Call,
        ) {
            let (to, from, len) = (to.cast(), from.cast(), bytes_of::<T>(count));
            // SAFETY: the caller's promise.
            unsafe {
                if !context.get().is_some_and(|it| it.$try(to, from, len, pe as usize)) {
                    $slowly(to, from, len, pe, context, call);
                }
            }
        }

        #[inline(never)]
        unsafe extern "C" fn $slowly(
            to: *mut u8, from: *const u8, len: usize, pe: c_int, context: ContextHandle, call: Call,
        ) {
            // SAFETY: the caller's promise.
            call.run(|| unsafe { context.channel()?.$general(to, from, len, pe as usize, Due::$due) })
        }
    )*};
}

contiguous! {
    put, put_slowly: try_put, put, OnReturn;
    get, get_slowly: try_get, get, OnReturn;
    put_nbi, put_nbi_slowly: try_put, put, AtQuiet;
    get_nbi, get_nbi_slowly: try_get, get, AtQuiet;
}

#[inline(never)]
pub(super) unsafe extern "C" fn p<T: Copy>(
    to: *mut T,
    value: T,
    pe: c_int,
    context: ContextHandle,
    call: Call,
) {
    #[inline(never)]
    unsafe extern "C" fn slowly<T>(
        to: *mut T,
        value: T,
        pe: c_int,
        context: ContextHandle,
        call: Call,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            put_slowly(to.cast(), (&raw const value).cast(), size_of::<T>(), pe, context, call)
        }
    }
    let from = (&raw const value).cast();
    // SAFETY: the caller's promise.
    unsafe {
        if !context.get().is_some_and(|it| it.try_put(to.cast(), from, size_of::<T>(), pe as usize))
        {
            slowly(to, value, pe, context, call);
        }
    }
}

#[inline(never)]
pub(super) unsafe extern "C" fn g<T: FromBytes>(
    from: *const T,
    pe: c_int,
    context: ContextHandle,
    call: Call,
) -> T {
    #[inline(never)]
    unsafe extern "C" fn slowly<T: FromBytes>(
        from: *const T,
        pe: c_int,
        context: ContextHandle,
        call: Call,
    ) -> T {
        let mut value = T::new_zeroed();
        // SAFETY: the caller's promise.
        unsafe {
            get_slowly((&raw mut value).cast(), from.cast(), size_of::<T>(), pe, context, call)
        };
        value
    }
    let mut value = T::new_zeroed();
    let to = (&raw mut value).cast();
    // SAFETY: the caller's promise.
    unsafe {
        match context
            .get()
            .is_some_and(|it| it.try_get(to, from.cast(), size_of::<T>(), pe as usize))
        {
            true => value,
            false => slowly(from, pe, context, call),
        }
    }
}

macro_rules! strided {
    ($($name:ident: $general:ident;)*) => {$(
        #[inline(never)]
        pub(super) unsafe extern "C" fn $name<T>(
            to: *mut T, from: *const T, to_stride: isize, from_stride: isize, count: usize,
            pe: c_int, context: ContextHandle, call: Call,
        ) {
            let strides = Strides { to: to_stride, from: from_stride, count, width: size_of::<T>() };
            // SAFETY: the caller's promise.
            call.run(|| unsafe { context.channel()?.$general(to.cast(), from.cast(), strides, pe as usize) })
        }
    )*};
}

strided! {
    iput: put_strided;
    iget: get_strided;
}

#[inline]
fn signal_update(op: c_int, operand: u64) -> Result<Update<u64>, Error> {
    match op {
        SHMEM_SIGNAL_SET => Ok(Update::Apply(AtomicOp::Swap, operand)),
        SHMEM_SIGNAL_ADD => Ok(Update::Apply(AtomicOp::Add, operand)),
        _ => Err(Error::invalid(format!("{op} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD"))),
    }
}

macro_rules! signalling {
    ($($name:ident: $due:ident;)*) => {$(
        #[inline(never)]
        pub(super) unsafe extern "C" fn $name<T>(
            to: *mut T, from: *const T, count: usize, signal: *mut u64, operand: u64, op: c_int,
            pe: c_int, context: ContextHandle, call: Call,
        ) {
            let put = (to.cast(), from.cast(), bytes_of::<T>(count));
            call.run(|| {
                let signal = (signal, signal_update(op, operand)?);
                // SAFETY: the caller's promise.
                unsafe { context.channel()?.put_signal(put, signal, pe as usize, Due::$due) }
            })
        }
    )*};
}

signalling! {
    put_signal: OnReturn;
    put_signal_nbi: AtQuiet;
}
