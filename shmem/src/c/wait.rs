//! Waiting for, and testing, variables of this PE.

use super::Call;
use super::constants::*;
use super::setup::runtime;
use crate::runtime::{Base, load};
use crate::{Error, Result};
use std::cell::Cell;
use std::cmp::Ordering::{Equal, Greater, Less};
use std::ffi::c_int;
use std::ptr::null;

/// What the standard returns for "no index".
const NONE: usize = usize::MAX;

/// What the variables are compared with: one value, or an array of them.
pub(super) trait Operands<T>: Copy {
    unsafe fn at(self, index: usize) -> T;
}

impl<T: Copy> Operands<T> for T {
    unsafe fn at(self, _: usize) -> T {
        self
    }
}

impl<T: Copy> Operands<T> for *const T {
    unsafe fn at(self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.add(index) }
    }
}

/// The variables that one call looks at.
struct Watch<T, V> {
    base: &'static Base,
    variables: *const T,
    count: usize,
    /// Null, or not 0 for each variable that is left out.
    status: *const c_int,
    /// Whether less, equal and greater meet the condition.
    accepted: [bool; 3],
    operands: V,
}

impl<T: Copy + Ord, V: Operands<T>> Watch<T, V> {
    /// # Safety
    /// `status` and `operands` are valid for `count` elements while it lives.
    #[inline]
    unsafe fn new(
        variables: *const T,
        count: usize,
        status: *const c_int,
        comparison: c_int,
        operands: V,
    ) -> Result<Self> {
        let base = &runtime()?.base;
        base.check_words(variables, count)?;
        let accepted = match comparison {
            SHMEM_CMP_EQ => [false, true, false],
            SHMEM_CMP_NE => [true, false, true],
            SHMEM_CMP_GT => [false, false, true],
            SHMEM_CMP_GE => [false, true, true],
            SHMEM_CMP_LT => [true, false, false],
            SHMEM_CMP_LE => [true, true, false],
            _ => {
                return Err(Error::invalid(format!(
                    "{comparison} is not one of the SHMEM_CMP values"
                )));
            }
        };
        Ok(Self { base, variables, count, status, accepted, operands })
    }

    fn includes(&self, index: usize) -> bool {
        // SAFETY: the promise made to `new`.
        self.status.is_null() || unsafe { *self.status.add(index) } == 0
    }

    fn included(&self) -> impl Iterator<Item = usize> {
        (0..self.count).filter(|&index| self.includes(index))
    }

    /// The variable's value, if it meets the condition.
    #[inline]
    fn met(&self, index: usize) -> Option<T> {
        // SAFETY: `new` checked the variables, and was promised the operands.
        let (value, operand) =
            unsafe { (load(self.variables.add(index)), self.operands.at(index)) };
        let place = match value.cmp(&operand) {
            Less => 0,
            Equal => 1,
            Greater => 2,
        };
        self.accepted[place].then_some(value)
    }

    /// It starts somewhere else each time, so that no variable is passed over for good.
    fn any(&self) -> Option<usize> {
        thread_local!(static DICE: Cell<u64> = const { Cell::new(0) });
        DICE.set(DICE.get().wrapping_mul(6364136223846793005).wrapping_add(1));
        let start = ((DICE.get() >> 32) as usize).checked_rem(self.count)?;
        let mut indices = (start..self.count).chain(0..start);
        indices.find(|&index| self.includes(index) && self.met(index).is_some())
    }

    /// Lists those that meet the condition, and returns how many do, if any.
    ///
    /// # Safety
    /// `indices` has room for all.
    unsafe fn some(&self, indices: *mut usize) -> Option<usize> {
        let mut count = 0;
        for index in self.included().filter(|&index| self.met(index).is_some()) {
            // SAFETY: the caller's promise.
            unsafe { indices.add(count).write(index) };
            count += 1;
        }
        (count > 0).then_some(count)
    }

    /// `None` only if no variable is included.
    #[inline]
    fn wait<R>(&self, look: impl Fn() -> Option<R>) -> Result<Option<R>> {
        let mut found = None;
        if self.included().next().is_some() {
            self.base.wait(self.variables.cast(), || {
                found = look();
                found.is_some()
            })?;
        }
        Ok(found)
    }

    /// A program that tests in a loop makes progress as if it waited.
    fn test<R>(&self, look: impl Fn() -> Option<R>) -> Result<Option<R>> {
        look().map_or_else(|| self.base.poll().map(|()| None), |found| Ok(Some(found)))
    }
}

macro_rules! on_arrays {
    ($($name:ident($watch:ident $(, $indices:ident)?) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(never)]
        pub(super) unsafe extern "C" fn $name<T: Copy + Ord, V: Operands<T>>(
            variables: *mut T, count: usize, $($indices: *mut usize,)? status: *const c_int,
            comparison: c_int, operands: V, call: Call,
        ) $(-> $result)? {
            // SAFETY: the caller's promise.
            call.run(|| unsafe {
                let $watch = Watch::new(variables, count, status, comparison, operands)?;
                $body
            })
        }
    )*};
}

on_arrays! {
    until_all(it) { it.included().try_for_each(|index| it.wait(|| it.met(index)).map(drop)) }
    until_any(it) -> usize { Ok(it.wait(|| it.any())?.unwrap_or(NONE)) }
    until_some(it, indices) -> usize { Ok(it.wait(|| it.some(indices))?.unwrap_or(0)) }
    test_all(it) -> c_int {
        let all = || it.included().try_for_each(|index| it.met(index).map(drop));
        Ok(it.test(all)?.is_some().into())
    }
    test_any(it) -> usize { Ok(it.test(|| it.any())?.unwrap_or(NONE)) }
    test_some(it, indices) -> usize { Ok(it.test(|| it.some(indices))?.unwrap_or(0)) }
}

/// Returns the value that met the condition.
#[inline(never)]
pub(super) extern "C" fn for_value<T: Copy + Ord>(
    variable: *mut T,
    comparison: c_int,
    operand: T,
    call: Call,
) -> T {
    call.run(|| {
        // SAFETY: there are no arrays.
        let it = unsafe { Watch::new(variable, 1, null(), comparison, operand)? };
        Ok(it.wait(|| it.met(0))?.unwrap_or(operand))
    })
}

pub(super) extern "C" fn until<T: Copy + Ord>(
    variable: *mut T,
    comparison: c_int,
    operand: T,
    call: Call,
) {
    for_value(variable, comparison, operand, call);
}

pub(super) extern "C" fn for_change<T: Copy + Ord>(variable: *mut T, from: T, call: Call) {
    for_value(variable, SHMEM_CMP_NE, from, call);
}

pub(super) extern "C" fn test<T: Copy + Ord>(
    variable: *mut T,
    comparison: c_int,
    operand: T,
    call: Call,
) -> c_int {
    // SAFETY: there are no arrays.
    unsafe { test_all(variable, 1, null(), comparison, operand, call) }
}

pub(super) extern "C" fn signal_fetch(signal: *const u64, call: Call) -> u64 {
    call.run(|| {
        let base = &runtime()?.base;
        base.check_words(signal, 1)?;
        // Programs call it in a loop, as they do a test.
        base.poll()?;
        // SAFETY: it was just checked.
        Ok(unsafe { load(signal) })
    })
}
