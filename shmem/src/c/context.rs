//! Contexts, and ordering.

use super::constants::*;
use super::setup::library;
use super::team::TeamHandle;
use super::{Call, store};
use crate::runtime::{Channel, Runtime, Users};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::ffi::{c_int, c_long};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Null unless the library is running.
static DEFAULT: AtomicPtr<Channel> = AtomicPtr::new(std::ptr::null_mut());

/// `shmem_ctx_t`: a constant, or the address of a channel.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct ContextHandle(usize);

impl ContextHandle {
    pub(super) const DEFAULT: Self = Self(SHMEM_CTX_DEFAULT);
    const INVALID: Self = Self(SHMEM_CTX_INVALID);

    #[inline(always)]
    pub(super) unsafe fn get<'a>(self) -> Option<&'a Channel> {
        let channel = if self == Self::DEFAULT { DEFAULT.load(Acquire) } else { self.0 as _ };
        // SAFETY: the caller's promise.
        unsafe { channel.as_ref() }
    }

    #[inline]
    pub(super) unsafe fn channel<'a>(self) -> Result<&'a Channel> {
        library()?;
        // SAFETY: the caller's promise.
        unsafe { self.get() }.ok_or_else(|| Error::invalid("the context is SHMEM_CTX_INVALID"))
    }
}

struct Created {
    channel: Box<Channel>,
    team: TeamHandle,
    is_private: bool,
}

impl Created {
    fn handle(&self) -> ContextHandle {
        ContextHandle(&raw const *self.channel as usize)
    }
}

/// Those that the program has made.
#[derive(Default)]
pub(super) struct Contexts(Mutex<Vec<Created>>);

impl Contexts {
    pub(super) fn open(&self, runtime: &'static Runtime) {
        DEFAULT.store((&raw const runtime.default).cast_mut(), Release);
    }

    pub(super) fn close(&self) -> Result<()> {
        DEFAULT.store(std::ptr::null_mut(), Release);
        self.destroy(|_| true).map(drop)
    }

    /// A private one is left to its thread.
    pub(super) fn destroy_those_of(&self, team: TeamHandle) -> Result<()> {
        self.destroy(|context| context.team == team && !context.is_private).map(drop)
    }

    /// Returns how many there were.
    fn destroy(&self, mut is_chosen: impl FnMut(&Created) -> bool) -> Result<usize> {
        let chosen: Vec<_> = self.0.lock().extract_if(.., |context| is_chosen(context)).collect();
        chosen.iter().try_for_each(|context| context.channel.quiet())?;
        Ok(chosen.len())
    }
}

pub(super) unsafe extern "C" fn create(
    options: c_long,
    new: *mut ContextHandle,
    call: Call,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { create_on(TeamHandle::WORLD, options, new, call) }
}

pub(super) unsafe extern "C" fn create_on(
    team: TeamHandle,
    options: c_long,
    new: *mut ContextHandle,
    call: Call,
) -> c_int {
    let contexts = &call.run(library).contexts;
    let is_private = options & SHMEM_CTX_PRIVATE != 0;
    let users =
        if is_private || options & SHMEM_CTX_SERIALIZED != 0 { Users::One } else { Users::Many };
    // SAFETY: the caller's promise, which with these options is also that calls do not overlap.
    unsafe {
        call.run(|| store(new, ContextHandle::INVALID));
        call.status(|| {
            let channel = Box::new(Channel::new(&team.get()?.team, users)?);
            let mut contexts = contexts.0.lock();
            contexts.push(Created { channel, team, is_private });
            store(new, contexts[contexts.len() - 1].handle())
        })
    }
}

pub(super) extern "C" fn destroy(context: ContextHandle, call: Call) {
    call.run(|| {
        let count = library()?.contexts.destroy(|created| created.handle() == context)?;
        if count == 0 && context != ContextHandle::INVALID {
            return Err(Error::invalid(
                "this is the default context, or one that was destroyed already",
            ));
        }
        Ok(())
    })
}

pub(super) unsafe extern "C" fn get_team(
    context: ContextHandle,
    team: *mut TeamHandle,
    call: Call,
) -> c_int {
    let contexts = call.run(library).contexts.0.lock();
    let found = contexts.iter().find(|created| created.handle() == context).map(|it| it.team);
    let found = found.or((context == ContextHandle::DEFAULT).then_some(TeamHandle::WORLD));
    // SAFETY: the caller's promise.
    call.run(|| unsafe { store(team, found.unwrap_or(TeamHandle::INVALID)) });
    found.is_none().into()
}

#[inline(never)]
pub(super) unsafe extern "C" fn quiet(context: ContextHandle, call: Call) {
    // SAFETY: the caller's promise.
    unsafe {
        if !context.get().is_some_and(Channel::try_quiet) {
            order_slowly(context, call, true);
        }
    }
}

#[inline(never)]
pub(super) unsafe extern "C" fn fence(context: ContextHandle, call: Call) {
    // SAFETY: the caller's promise.
    unsafe {
        if !context.get().is_some_and(Channel::try_fence) {
            order_slowly(context, call, false);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn order_slowly(context: ContextHandle, call: Call, is_quiet: bool) {
    if context != ContextHandle::INVALID {
        // SAFETY: the caller's promise.
        let channel = call.run(|| unsafe { context.channel() });
        call.run(|| if is_quiet { channel.quiet() } else { channel.fence() });
    }
}
