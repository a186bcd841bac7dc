//! Collectives on teams, and the same on active sets.

use super::setup::{library, runtime};
use super::team::{ActiveSet, TeamHandle};
use super::{Call, bytes_of};
use crate::runtime::{Runtime, Strides, Team};
use crate::{Error, Result};
use ferry_rma::reduce::{Element, Op};
use std::ffi::{c_int, c_long};

/// Only an invalid team is reported to the program; after other failures its peers would hang.
#[inline]
unsafe fn on_team(
    team: TeamHandle,
    call: Call,
    work: impl FnOnce(&Runtime, &Team) -> Result<()>,
) -> c_int {
    let runtime = call.run(runtime);
    call.status(|| {
        // SAFETY: the caller's promise.
        let team = &unsafe { team.get() }?.team;
        call.run(|| work(runtime, team));
        Ok(())
    })
}

fn on_set(set: ActiveSet, call: Call, work: impl FnOnce(&Runtime, &Team) -> Result<()>) {
    call.run(|| work(runtime()?, &*library()?.teams.active(set)?))
}

pub(super) extern "C" fn barrier_all(call: Call) {
    let runtime = call.run(runtime);
    call.run(|| runtime.barrier(&runtime.world))
}

pub(super) extern "C" fn sync_all(call: Call) {
    call.run(|| runtime()?.world.sync())
}

fn check_source<T>(from: *const T, count: usize) -> Result<()> {
    if from.is_null() && count > 0 { Err(Error::invalid("the source is NULL")) } else { Ok(()) }
}

unsafe fn reduce<T: Element>(
    team: &Team,
    to: *mut T,
    from: *const T,
    count: usize,
    op: Op,
) -> Result<()> {
    team.base.memory.check(to.cast(), bytes_of::<T>(count))?;
    check_source(from, count)?;
    // SAFETY: the caller's promise.
    unsafe { team.reduce(to, from, count, op) }
}

/// Each line gives a function on a team, or one on an active set, or both.
macro_rules! collectives {
    (@$form:ident [] $($rest:tt)*) => {};
    (@team [$name:ident] [$($generics:tt)*] ($($parameter:ident: $type:ty),*) $work:expr) => {
        #[inline(never)]
        pub(super) unsafe extern "C" fn $name<$($generics)*>(
            team: TeamHandle, $($parameter: $type,)* call: Call,
        ) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { on_team(team, call, $work) }
        }
    };
    (@set [$name:ident $(, $unused:ty)?] [$($generics:tt)*] ($($parameter:ident: $type:ty),*) $work:expr) => {
        #[inline(never)]
        #[allow(unused_unsafe)]
        pub(super) unsafe extern "C" fn $name<$($generics)*>(
            $($parameter: $type,)* start: c_int, log_stride: c_int, size: c_int, $(_: $unused,)?
            sync: *mut c_long, call: Call,
        ) {
            let set = ActiveSet { start, log_stride, size, sync: sync as usize };
            // SAFETY: the caller's promise.
            unsafe { on_set(set, call, $work) }
        }
    };
    ($($team:tt $set:tt $generics:tt $parameters:tt $work:expr;)*) => {$(
        collectives!(@team $team $generics $parameters $work);
        collectives!(@set $set $generics $parameters $work);
    )*};
}

collectives! {
    [sync] [sync_set] [] () |_, team| team.sync();
    [] [barrier_set] [] () |runtime, team| runtime.barrier(team);
    [broadcast] [] [T] (to: *mut T, from: *const T, count: usize, root: c_int) |runtime, team| {
        check_source(from, count)?;
        runtime.broadcast(team, to.cast(), from.cast(), bytes_of::<T>(count), root as usize)
    };
    // The older form leaves the root's destination alone.
    [] [broadcast_set] [T] (to: *mut T, from: *const T, count: usize, root: c_int) |_, team| {
        check_source(from, count)?;
        team.base.memory.check(to.cast(), bytes_of::<T>(count))?;
        team.broadcast(to.cast(), from.cast(), bytes_of::<T>(count), root as usize)
    };
    [collect] [collect_set] [T] (to: *mut T, from: *const T, count: usize) |runtime, team| {
        check_source(from, count)?;
        let from = (from.cast(), bytes_of::<T>(count));
        runtime.collect(team, (to.cast(), usize::MAX), from, false).map(drop)
    };
    [fcollect] [fcollect_set] [T] (to: *mut T, from: *const T, count: usize) |runtime, team| {
        check_source(from, count)?;
        let from = (from.cast(), bytes_of::<T>(count));
        runtime.collect(team, (to.cast(), usize::MAX), from, true).map(drop)
    };
    [alltoall] [alltoall_set] [T] (to: *mut T, from: *const T, count: usize) |runtime, team| {
        check_source(from, count)?;
        let block = Strides { to: 1, from: 1, count, width: size_of::<T>() };
        runtime.alltoall(team, to.cast(), from.cast(), block)
    };
    [alltoalls] [alltoalls_set] [T]
    (to: *mut T, from: *const T, to_stride: isize, from_stride: isize, count: usize) |runtime, team| {
        check_source(from, count)?;
        let block = Strides { to: to_stride, from: from_stride, count, width: size_of::<T>() };
        runtime.alltoall(team, to.cast(), from.cast(), block)
    };
}

macro_rules! reductions {
    ($($team:ident, $set:ident: $op:ident;)*) => {$(
        collectives! {
            [$team] [] [T: Element] (to: *mut T, from: *const T, count: usize)
                |_, team| reduce(team, to, from, count, Op::$op);
            [] [$set, *mut T] [T: Element] (to: *mut T, from: *const T, count: c_int) |_, team| {
                let count = count.try_into().map_err(|_| Error::invalid("nreduce is negative"))?;
                reduce(team, to, from, count, Op::$op)
            };
        }
    )*};
}

reductions! {
    and, and_set: BitAnd;
    or, or_set: BitOr;
    xor, xor_set: BitXor;
    max, max_set: Max;
    min, min_set: Min;
    sum, sum_set: Sum;
    prod, prod_set: Product;
}
