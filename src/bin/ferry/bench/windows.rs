//! Operations on windows, for each flavor and synchronisation. Under `lock_all` the threads share
//! one window; the other epochs belong to a process, so there each thread has its own.

use clap::ValueEnum;
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{self, Datatype, Hints, Lock, Op};
use ferry::{Context, Group, device};
use zerocopy::IntoBytes;

use super::payload;
use super::stage::{Player, Role, Sample, Stage};
use crate::Result;
use crate::buffer::Buffer;

const TARGET: usize = 1;
const BURST: u64 = 64;
const NOTHING: Assertions = Assertions::empty();

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Flavor {
    Allocate,
    Create,
    Shared,
    Dynamic,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Sync {
    /// A flush after each operation
    Flush,
    /// A flush after 64 operations
    Burst,
    /// An exclusive lock round each
    Lock,
    /// A fence after each
    Fence,
    /// Start and complete round each, against post and wait
    Pscw,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deed {
    Put,
    Get,
    Accumulate,
    FetchAdd,
}

/// A window, and where its memory is.
struct Exposed {
    window: RawWindow,
    /// The displacement of the target's first byte.
    start: usize,
    own: *mut u8,
    _memory: Buffer,
}

// SAFETY: the pointer is to memory that the window keeps, and is used only while no epoch runs.
unsafe impl std::marker::Sync for Exposed {}

impl Exposed {
    fn new(context: &mut Context, pair: &Group, flavor: Flavor, len: usize) -> Result<Self> {
        let is_callers = matches!(flavor, Flavor::Create | Flavor::Dynamic);
        let mut memory =
            Buffer::new(context.gpu(), payload::zeroed(if is_callers { len } else { 0 })?)?;
        let (mut own, mut start) = (memory.parts().0, [0]);
        let hints =
            Hints::new(pair.engine()).with(&format!("window_memory={}", device::kind_of(own)))?;
        let part = match flavor {
            Flavor::Allocate => Part::allocate(len, 1),
            Flavor::Shared => Part::shared(len, 1),
            // SAFETY: the memory outlives the window, and is reached only through `own`.
            Flavor::Create => unsafe { Part::create(own, len, 1) },
            Flavor::Dynamic => Part::dynamic(),
        };
        let window = RawWindow::new(context.into(), pair, part, &hints)?;
        if flavor == Flavor::Dynamic {
            // SAFETY: as above.
            unsafe { window.attach(own, len)? };
            start = [own.addr()];
            pair.broadcast(context, TARGET, &mut start)?;
        } else {
            own = window.base();
        }
        Ok(Self { window, start: start[0], own, _memory: memory })
    }
}

struct Side<'a, const OPERATIONS: u64> {
    exposed: &'a Exposed,
    /// Of this thread's bytes in the window.
    offset: usize,
    role: Role,
    deed: Deed,
    sync: Sync,
    element: &'static Datatype,
    /// What a put or a get moves, or what an accumulate adds.
    pattern: Buffer,
    buffer: Buffer,
    operations: u64,
    is_right: bool,
}

impl<const OPERATIONS: u64> Side<'_, OPERATIONS> {
    #[inline]
    fn operate(&mut self, context: &mut Context) -> window::Result<()> {
        let (window, count) = (&self.exposed.window, self.buffer.parts().1 / self.element.size());
        let place = Place::new(TARGET, self.exposed.start + self.offset, count, self.element);
        let [source, buffer] = [self.pattern.parts().0, self.buffer.parts().0]
            .map(|at| Items::new(at, count, self.element));
        // SAFETY: the buffers are left alone until the step's synchronisation.
        (0..OPERATIONS).try_for_each(|_| unsafe {
            match self.deed {
                Deed::Put => window.put(context.into(), buffer, place, None),
                Deed::Get => window.get(context.into(), buffer, place, None),
                Deed::Accumulate => {
                    window.accumulate(context.into(), Op::Sum, source, None, place, None)
                }
                Deed::FetchAdd => {
                    window.accumulate(context.into(), Op::Sum, source, Some(buffer), place, None)
                }
            }
        })
    }

    #[inline]
    fn step(&mut self, context: &mut Context) -> window::Result<()> {
        let window = &self.exposed.window;
        self.operations += OPERATIONS;
        match (self.role, self.sync) {
            (Role::Target, Sync::Fence) => return window.fence(context.into(), NOTHING),
            (Role::Target, Sync::Pscw) => {
                return window
                    .post(context.into(), &[0], NOTHING)
                    .and_then(|()| window.wait(context.into()));
            }
            (Role::Target, _) => return Ok(()),
            (_, Sync::Lock) => window.lock(context.into(), TARGET, Lock::Exclusive, NOTHING)?,
            (_, Sync::Pscw) => window.start(context.into(), &[TARGET], NOTHING)?,
            _ => {}
        }
        self.buffer.on_host().into_iter().for_each(|it| payload::stamp(it, self.operations));
        self.operate(context)?;
        match self.sync {
            Sync::Flush | Sync::Burst => window.flush(context.into(), Some(TARGET)),
            Sync::Lock => window.unlock(context.into(), TARGET),
            Sync::Fence => window.fence(context.into(), NOTHING),
            Sync::Pscw => window.complete(context.into()),
        }?;
        let fetched = self.buffer.on_host().filter(|_| self.deed == Deed::FetchAdd);
        self.is_right &= fetched.is_none_or(|it| payload::has_stamp(it, self.operations - 1));
        Ok(())
    }
}

impl<const N: u64> Player for Side<'_, N> {
    const OPERATIONS: u64 = N;

    fn play(&mut self, context: &mut Context, count: u64) -> ferry::Result<()> {
        self.buffer.write(&(self.operations + count * N).to_le_bytes())?;
        let takes_part = self.role == Role::Origin || matches!(self.sync, Sync::Fence | Sync::Pscw);
        let played = (0..if takes_part { count } else { 0 }).try_for_each(|_| self.step(context));
        played.map_err(|error| ferry::Error::Invalid(error.to_string()))
    }

    fn verify(&mut self, _: &mut Context, total: u64) -> ferry::Result<bool> {
        let (total, pattern, mut bytes) =
            (total * N, self.pattern.read()?, self.buffer.read()?.into_owned());
        if self.role == Role::Target {
            // SAFETY: these are this thread's bytes, and no epoch runs.
            unsafe {
                device::copy(
                    self.exposed.own.wrapping_add(self.offset),
                    bytes.as_mut_ptr(),
                    bytes.len(),
                )?
            };
        }
        let sum = &total.as_bytes()[..self.element.size()];
        Ok(self.is_right
            && match (self.role, self.deed) {
                (_, Deed::Get) => bytes == *pattern,
                (Role::Origin, Deed::FetchAdd) => payload::has_stamp(&bytes, total - 1),
                (Role::Origin, _) => true,
                (Role::Target, Deed::Put) => payload::is_stamped(&bytes, &pattern, total),
                (Role::Target, _) => bytes.chunks(sum.len()).all(|it| it == sum),
            })
    }
}

pub fn measure(stage: &mut Stage<'_>, deed: Deed, flavor: Flavor, sync: Sync) -> Result<Sample> {
    let (is_shared, room) =
        (matches!(sync, Sync::Flush | Sync::Burst), stage.bytes.next_multiple_of(128) + 128);
    let (windows, sharers) = if is_shared { (1, stage.threads) } else { (stage.threads, 1) };
    let mut exposed = Vec::new();
    if stage.role().is_some() {
        // Freed windows leave nothing under way, so the label can be used again.
        let pair = Group::new(stage.job.engine(), &[0, stage.target()], 0)?;
        for _ in 0..windows {
            let it = Exposed::new(stage.context, &pair, flavor, room.saturating_mul(sharers))?;
            match sync {
                Sync::Flush | Sync::Burst => it.window.lock_all(stage.context.into(), NOTHING)?,
                Sync::Fence => it.window.fence(stage.context.into(), NOTHING)?,
                Sync::Lock | Sync::Pscw => {}
            }
            exposed.push(it);
        }
    }
    let place = |thread: usize| (&exposed[thread % windows], thread % sharers * room);
    let sample = match sync {
        Sync::Burst => time::<BURST>(stage, deed, sync, place),
        _ => time::<1>(stage, deed, sync, place),
    }?;
    for Exposed { window, .. } in &exposed {
        if is_shared {
            window.unlock_all(stage.context.into())?;
        }
        window.free(stage.context.into())?;
    }
    Ok(sample)
}

fn time<'a, const N: u64>(
    stage: &mut Stage<'_>,
    deed: Deed,
    sync: Sync,
    place: impl Fn(usize) -> (&'a Exposed, usize),
) -> Result<Sample> {
    let (len, gpu) = (stage.bytes, stage.gpu);
    let element = if len.is_multiple_of(8) { Datatype::of::<u64>() } else { Datatype::of::<u8>() };
    stage.time(|role, thread| {
        let ((exposed, offset), mut pattern) = (place(thread), payload::pattern(thread, len)?);
        if matches!(deed, Deed::Accumulate | Deed::FetchAdd) {
            pattern = 1u64.as_bytes()[..element.size()].repeat(len / element.size());
        } else if deed == Deed::Get && role == Role::Target {
            // SAFETY: these are this thread's bytes, and nothing has started.
            unsafe { device::copy(pattern.as_ptr(), exposed.own.wrapping_add(offset), len)? };
        }
        let buffer = if deed == Deed::Put { pattern.clone() } else { payload::zeroed(len)? };
        Ok(Side::<N> {
            exposed,
            offset,
            role,
            deed,
            sync,
            element,
            pattern: Buffer::new(gpu, pattern)?,
            buffer: Buffer::new(gpu, buffer)?,
            operations: 0,
            is_right: true,
        })
    })
}
