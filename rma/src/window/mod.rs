//! The safe window: typed, and accessed only inside scopes.

mod epoch;
mod layout;
mod request;
mod scopes;
#[cfg(doctest)]
mod soundness;

pub use epoch::{Epoch, SharedEpoch};
pub use layout::{Buffer, Layout};
pub use request::Request;

use crate::raw::{Part, RawWindow};
use crate::{Datatype, Error, Flavor, Hints, Lock, Result, Via};
use ferry_btl::{Group, device};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What a window can hold: a type without padding, for which any bytes are a value.
pub trait Item: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static> Item for T {}

/// What one rank gives to a new window. Lengths may differ by rank; the kind may not.
#[derive(Debug)]
#[non_exhaustive]
pub enum Memory<T> {
    /// This many zeroed items from the engine. The fastest kind: ranks on a host map it.
    Allocate(usize),
    /// The same, in one piece with the other ranks' items. All ranks are on one host.
    Shared(usize),
    /// These items, where they lie.
    Create(Vec<T>),
    /// What is [attached](Window::attach) later.
    Dynamic,
}

/// Items that the ranks of a group expose to each other. Any number of threads may use it at once.
///
/// End it with [`free`](Self::free). Merely dropping it waits for nobody: peers that still use it
/// get errors.
pub struct Window<T> {
    raw: RawWindow,
    /// What `raw` was created on, and so dropped after it.
    own: Vec<T>,
    /// One item, as bytes that match any type.
    plain: Datatype,
    /// The index of the next piece that is attached. None is used twice.
    next_index: AtomicUsize,
    is_in_fence: AtomicBool,
    /// An epoch without locks has failed, so peers may still be inside it.
    is_unsettled: AtomicBool,
}

impl<T: Item> Window<T> {
    /// Makes a window. Collective over `group`; it fails on every rank or on none.
    pub fn new<'a>(
        via: impl Into<Via<'a>>,
        group: &Group,
        memory: Memory<T>,
        hints: &Hints,
    ) -> Result<Self> {
        let (unit, mut own) = (size_of::<T>(), Vec::new());
        let part = match memory {
            // A size that saturates is refused on every rank.
            Memory::Allocate(len) => Part::allocate(len.saturating_mul(unit), unit),
            Memory::Shared(len) => Part::shared(len.saturating_mul(unit), unit),
            Memory::Dynamic => Part::dynamic_in(unit),
            Memory::Create(items) => {
                own = items;
                // SAFETY: the vector outlives the window, and is not touched until then.
                unsafe { Part::create(own.as_mut_ptr().cast(), own.len() * unit, unit) }
            }
        };
        Ok(Self {
            raw: RawWindow::new(via.into(), group, part, hints)?.allowing_races(),
            own,
            plain: Datatype::from_runs([(0, unit)], None, 0, unit as isize)?,
            next_index: AtomicUsize::new(1),
            is_in_fence: AtomicBool::new(false),
            is_unsettled: AtomicBool::new(false),
        })
    }

    /// A window of [`Memory::Allocate`], with the default hints.
    pub fn allocate<'a>(via: impl Into<Via<'a>>, group: &Group, len: usize) -> Result<Self> {
        Self::new(via, group, Memory::Allocate(len), &Hints::new(group.engine()))
    }

    /// This process's place in the window's group.
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of ranks in the window's group.
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.raw.flavor()
    }

    /// How many items `rank` exposes; 0 in a dynamic window.
    pub fn len_of(&self, rank: usize) -> Result<usize> {
        Ok(self.raw.extent(rank)?.size / size_of::<T>())
    }

    /// The hints in effect.
    pub fn hints(&self) -> Hints {
        self.raw.hints()
    }

    /// Makes or takes back the promise never to lock the window.
    pub fn set_no_locks(&self, no_locks: bool) -> Result<()> {
        self.raw.set_no_locks(no_locks)
    }

    /// Exposes `items` in a dynamic window, and returns the index at which peers find the first.
    pub fn attach(&self, items: Vec<T>) -> Result<usize> {
        let index = self.next_index.fetch_add(items.len() + 1, Relaxed);
        let address = index.checked_mul(size_of::<T>()).ok_or(Error::Overflow)?;
        self.raw.attach_region(address, self.raw.engine().expose(items)?).map(|()| index)
    }

    /// Takes back the piece that was attached at `index`, and returns its items. Later accesses to
    /// it are errors.
    pub fn detach(&self, index: usize) -> Result<Vec<T>> {
        let items = self.raw.detach_region(index.saturating_mul(size_of::<T>()), |region| {
            let mut items = vec![T::new_zeroed(); region.len() / size_of::<T>()];
            region.read_last(items.as_mut_bytes()).map(|()| items)
        });
        Ok(items?.transpose()?.unwrap_or_default())
    }

    /// Copies items out of this rank's part. It needs no epoch, and so has no protection from
    /// what peers or other threads are writing: each byte is then an old or a new one.
    pub fn read(&self, at: usize, into: &mut [T]) -> Result<()> {
        self.raw.with_own(at, size_of_val(into), |own| {
            // SAFETY: the window has that many bytes there, and a slice is never part of them.
            unsafe { device::copy(own, into.as_mut_ptr().cast(), size_of_val(into)) }
        })
    }

    /// Copies items into this rank's part, as [`Self::read`] copies them out.
    pub fn write(&self, at: usize, items: &[T]) -> Result<()> {
        self.raw.with_own(at, size_of_val(items), |own| {
            // SAFETY: as in `read`.
            unsafe { device::copy(items.as_ptr().cast(), own, size_of_val(items)) }
        })
    }

    /// Lends this rank's part as a slice, under an exclusive lock.
    pub fn exclusive<'a, R>(
        &mut self,
        via: impl Into<Via<'a>>,
        work: impl FnOnce(&mut [T]) -> R,
    ) -> Result<R> {
        let extent = self.raw.extent(self.rank())?;
        if self.flavor() == Flavor::Dynamic {
            return Err(Error::WrongFlavor { call: "exclusive", flavor: Flavor::Dynamic });
        }
        if self.is_unsettled.load(Relaxed) {
            return Err(Error::WrongEpoch {
                call: "exclusive",
                state: "a failed epoch may be open on peers",
            });
        }
        let (base, len) = (extent.base.cast::<T>(), extent.size / size_of::<T>());
        if base.is_null() && len > 0 {
            return Err(Error::Invalid(
                "a GPU's memory cannot be lent as a slice; use `read` and `write`".into(),
            ));
        }
        if !base.is_aligned() && len > 0 {
            return Err(Error::TypeMismatch(
                "the ranks made this window with different item types",
            ));
        }
        self.lock(via, self.rank(), Lock::Exclusive, |_| {
            Ok(work(if len == 0 {
                &mut []
            } else {
                // SAFETY: `&mut self` keeps this process out, and the lock keeps out peers with locks.
                // Other epochs need this rank inside a scope of its own.
                unsafe { std::slice::from_raw_parts_mut(base, len) }
            }))
        })
    }

    /// The sum of what has been [added](Epoch::put_signal) to a signal of this rank.
    pub fn read_signal(&self, signal: usize) -> Result<u64> {
        self.raw.read_signal(signal)
    }

    /// Waits until a signal of this rank is at least `value`, and returns it.
    pub fn wait_signal<'a>(
        &self,
        via: impl Into<Via<'a>>,
        signal: usize,
        value: u64,
    ) -> Result<u64> {
        self.raw.wait_signal(via.into(), signal, value)
    }

    /// Ends the window once every rank has called it. Returns the vector of [`Memory::Create`], and
    /// for other windows an empty one.
    pub fn free<'a>(self, via: impl Into<Via<'a>>) -> Result<Vec<T>> {
        self.raw.free(via.into())?;
        drop(self.raw);
        Ok(self.own)
    }
}

impl<T> std::fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.raw.fmt(f)
    }
}
