//! Atomics. Each is an [`Update`] whose old value is dropped, returned or stored later.

use super::Call;
use super::context::ContextHandle;
use crate::Error;
use crate::runtime::{Bits, Update};
use ferry_btl::AtomicOp::{Add, And, Load, Or, Swap, Xor};
use std::ffi::c_int;

macro_rules! atomics {
    ($([$($post:ident)?] $fetch:ident $nbi:ident <T $(: $bound:path)?>
        ($at:ty $(, $operand:ident)*) => $update:expr;)*) => {$(
        atomics!(@post [$($post)?] [$($bound)?] ($($operand),*) $update);
        atomics!(@either $fetch [$($bound)?] ($at $(, $operand)*) $update, true, fetch -> T, |old| old);

        #[inline(never)]
        pub(super) unsafe extern "C" fn $nbi<T: Bits $(+ $bound)?>(
            old: *mut T, at: $at, $($operand: T,)* pe: c_int, context: ContextHandle, call: Call,
        ) {
            call.run(|| match old.is_null() {
                true => Err(Error::invalid("the pointer for the result is NULL")),
                // SAFETY: the caller's promise.
                false => unsafe { context.channel()?.start_fetch(old, at as _, $update, pe as usize) },
            })
        }
    )*};
    (@post [] $($rest:tt)*) => {};
    (@post [$name:ident] [$($bound:path)?] ($($operand:ident),*) $update:expr) => {
        atomics!(@either $name [$($bound)?] (*mut T $(, $operand)*) $update, false, update -> (), drop);
    };
    (@either $name:ident [$($bound:path)?] ($at:ty $(, $operand:ident)*) $update:expr,
        $fetch:literal, $general:ident -> $result:ty, $finish:expr) => {
        #[inline(never)]
        pub(super) unsafe extern "C" fn $name<T: Bits $(+ $bound)?>(
            at: $at, $($operand: T,)* pe: c_int, context: ContextHandle, call: Call,
        ) -> $result {
            #[inline(never)]
            unsafe extern "C" fn slowly<T: Bits $(+ $bound)?>(
                at: $at, $($operand: T,)* pe: c_int, context: ContextHandle, call: Call,
            ) -> $result {
                // SAFETY: the caller's promise.
                call.run(|| unsafe { context.channel() }?.$general(at as *mut T, $update, pe as usize))
            }
            // SAFETY: the caller's promise.
            unsafe {
                let fast = context.get().and_then(|it| it.try_update(at as *mut T, $update, pe as usize, $fetch));
                fast.map_or_else(|| slowly(at, $($operand,)* pe, context, call), $finish)
            }
        }
    };
}

atomics! {
    [] fetch fetch_nbi <T>(*const T) => Update::Apply(Load, T::new_zeroed());
    [set] swap swap_nbi <T>(*mut T, value) => Update::Apply(Swap, value);
    [] compare_swap compare_swap_nbi <T>(*mut T, expected, new) => Update::CompareSwap { expected, new };
    [inc] fetch_inc fetch_inc_nbi <T: From<u8>>(*mut T) => Update::Apply(Add, T::from(1));
    [add] fetch_add fetch_add_nbi <T>(*mut T, value) => Update::Apply(Add, value);
    [and] fetch_and fetch_and_nbi <T>(*mut T, value) => Update::Apply(And, value);
    [or] fetch_or fetch_or_nbi <T>(*mut T, value) => Update::Apply(Or, value);
    [xor] fetch_xor fetch_xor_nbi <T>(*mut T, value) => Update::Apply(Xor, value);
}
