//! Contexts that the engine owns, and on which threads take turns.

use super::Engine;
use crate::base::{Error, Result, fork};
use crate::context::{Context, ContextInfo, Locked, Slot, Tenure};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A context that any thread may take a turn on. Between turns, the engine finishes what was
/// started on it.
pub struct SharedContext {
    pub(super) engine: Engine,
    pub(super) slot: Slot,
    pub(super) info: Arc<ContextInfo>,
    pub(super) bound: bool,
}

impl SharedContext {
    /// Its number within its engine.
    pub fn id(&self) -> usize {
        self.info.id
    }

    /// Waits for a turn. A turn that blocks lets other threads in meanwhile.
    #[inline]
    pub fn lock(&self) -> Result<Turn<'_>> {
        fork::check()?;
        if self.info.is_held_here() {
            return Err(Error::ContextInUse { id: self.id() });
        }
        Ok(Turn(Context::new(Locked::new(self.slot.clone()), Tenure::Turn), PhantomData))
    }

    /// A turn, unless somebody has one.
    #[inline]
    pub fn try_lock(&self) -> Option<Turn<'_>> {
        Some(Turn(Context::new(Locked::try_new(self.slot.clone())?, Tenure::Turn), PhantomData))
    }
}

/// One thread's turn on a [`SharedContext`].
#[derive(Debug)]
pub struct Turn<'a>(Context, PhantomData<(&'a (), *const ())>);

impl Deref for Turn<'_> {
    type Target = Context;

    #[inline]
    fn deref(&self) -> &Context {
        &self.0
    }
}

impl DerefMut for Turn<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Context {
        &mut self.0
    }
}

impl Drop for SharedContext {
    fn drop(&mut self) {
        self.engine.0.contexts.release(self.id(), self.bound);
    }
}

impl std::fmt::Debug for SharedContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SharedContext").field(&self.id()).finish()
    }
}
