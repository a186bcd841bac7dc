//! Put, get and atomics. Each thread has a region of its own on the target, which only serves.

use std::hint::black_box;

use ferry::{AtomicOp, Context, Region, Remote, RemoteKey};
use zerocopy::FromZeros;

use super::payload;
use super::stage::{Player, Role, Sample, Stage};
use crate::Result;
use crate::buffer::Buffer;

/// What the origin does in a step, and what that must leave behind.
trait Access {
    const OPERATIONS: u64;

    /// False if what came back is wrong.
    fn step(origin: &mut Origin, context: &mut Context, step: u64) -> ferry::Result<bool>;

    fn left_at_origin(bytes: &[u8], pattern: &[u8]) -> bool;

    fn left_at_target(bytes: &[u8], pattern: &[u8], steps: u64) -> bool;
}

struct Origin {
    remote: Remote,
    buffer: Buffer,
    pattern: Vec<u8>,
    steps: u64,
    is_right: bool,
}

enum Side<A> {
    Origin(Origin, std::marker::PhantomData<fn(A)>),
    Target { region: Region, pattern: Vec<u8>, _memory: Option<Buffer> },
}

impl<A: Access> Player for Side<A> {
    const OPERATIONS: u64 = A::OPERATIONS;

    fn play(&mut self, context: &mut Context, count: u64) -> ferry::Result<()> {
        let Self::Origin(origin, _) = self else { return Ok(()) };
        origin.buffer.write(&(origin.steps + count).to_le_bytes())?;
        let mut is_right = true;
        for step in origin.steps..origin.steps + count {
            is_right &= A::step(origin, context, step + 1)?;
        }
        origin.steps += count;
        origin.is_right &= is_right;
        Ok(())
    }

    fn verify(&mut self, _: &mut Context, total: u64) -> ferry::Result<bool> {
        match self {
            Self::Origin(origin, _) => {
                Ok(origin.is_right && A::left_at_origin(&origin.buffer.read()?, &origin.pattern))
            }
            Self::Target { region, pattern, .. } => {
                let mut bytes = vec![0; region.len()];
                region.read(0, &mut bytes)?;
                Ok(A::left_at_target(&bytes, pattern, total))
            }
        }
    }
}

struct Put<const BATCH: u64>;

impl<const BATCH: u64> Access for Put<BATCH> {
    const OPERATIONS: u64 = BATCH;

    #[inline]
    fn step(origin: &mut Origin, context: &mut Context, step: u64) -> ferry::Result<bool> {
        origin.buffer.on_host().into_iter().for_each(|bytes| payload::stamp(bytes, step));
        let (from, len) = origin.buffer.parts();
        let started = (0..BATCH).try_for_each(|_| {
            // SAFETY: the buffer is left alone until the flush below.
            unsafe { context.start_put(&origin.remote, black_box(0), from, len, None) }
        });
        context.flush(origin.remote.rank()).and(started).map(|()| true)
    }

    fn left_at_origin(_: &[u8], _: &[u8]) -> bool {
        true
    }

    fn left_at_target(bytes: &[u8], pattern: &[u8], steps: u64) -> bool {
        payload::is_stamped(bytes, pattern, steps)
    }
}

struct Get<const BATCH: u64>;

impl<const BATCH: u64> Access for Get<BATCH> {
    const OPERATIONS: u64 = BATCH;

    #[inline]
    fn step(origin: &mut Origin, context: &mut Context, _: u64) -> ferry::Result<bool> {
        let Origin { remote, buffer, pattern, .. } = origin;
        if let Some([.., last]) = buffer.on_host() {
            *last = 0;
        }
        if let Some(bytes) = buffer.on_host().filter(|_| BATCH == 1) {
            context.get(remote, black_box(0), bytes)?;
        } else {
            let (to, len) = buffer.parts();
            let started = (0..BATCH).try_for_each(|_| {
                // SAFETY: the buffer is left alone until the flush below.
                unsafe { context.start_get(remote, black_box(0), to, len, None) }
            });
            context.flush(remote.rank()).and(started)?;
        }
        Ok(buffer.on_host().is_none_or(|bytes| bytes.last() == pattern.last()))
    }

    fn left_at_origin(bytes: &[u8], pattern: &[u8]) -> bool {
        bytes == pattern
    }

    fn left_at_target(bytes: &[u8], pattern: &[u8], _: u64) -> bool {
        bytes == pattern
    }
}

struct FetchAdd;

impl Access for FetchAdd {
    const OPERATIONS: u64 = 1;

    #[inline]
    fn step(origin: &mut Origin, context: &mut Context, step: u64) -> ferry::Result<bool> {
        Ok(context.fetch_atomic(&origin.remote, 0, AtomicOp::Add, 1u64)? + 1 == step)
    }

    fn left_at_origin(_: &[u8], _: &[u8]) -> bool {
        true
    }

    fn left_at_target(bytes: &[u8], _: &[u8], steps: u64) -> bool {
        bytes == steps.to_ne_bytes()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Origin,
    Target,
}

pub fn put<const BATCH: u64>(stage: &mut Stage<'_>) -> Result<Sample> {
    access::<Put<BATCH>>(stage, Source::Origin)
}

pub fn get<const BATCH: u64>(stage: &mut Stage<'_>) -> Result<Sample> {
    access::<Get<BATCH>>(stage, Source::Target)
}

pub fn fetch_add(stage: &mut Stage<'_>) -> Result<Sample> {
    access::<FetchAdd>(stage, Source::Origin)
}

/// The pattern starts out at the source, and the other side is zero.
fn access<A: Access>(stage: &mut Stage<'_>, source: Source) -> Result<Sample> {
    let (engine, len, target) = (stage.job.engine(), stage.bytes, stage.target());
    let (mut regions, mut keys) = (Vec::new(), vec![RemoteKey::new_zeroed(); stage.threads]);
    if stage.role() == Some(Role::Target) {
        for key in &mut keys {
            let (region, memory) = match (stage.gpu, stage.own_memory) {
                (None, false) => (engine.allocate(len)?, None),
                (None, true) => (engine.expose(payload::zeroed(len)?)?, None),
                (Some(gpu), false) => (engine.allocate_on_gpu(gpu, len)?, None),
                (gpu, true) => {
                    let mut memory = Buffer::new(gpu, payload::zeroed(len)?)?;
                    // SAFETY: the memory is dropped after the region.
                    (unsafe { engine.register(memory.parts().0, len) }?, Some(memory))
                }
            };
            *key = region.key();
            regions.push((region, memory));
        }
    }
    stage.job.world().broadcast(stage.context, target, &mut keys)?;
    let (mut regions, gpu) = (regions.into_iter(), stage.gpu);
    stage.time(|_, thread| {
        let pattern = payload::pattern(thread, len)?;
        if let Some(target) = regions.next() {
            if source == Source::Target {
                target.0.write(0, &pattern)?;
            }
            return Ok(Side::<A>::Target { region: target.0, pattern, _memory: target.1 });
        }
        // Room behind it keeps the small buffers of two threads out of one cache line.
        let mut buffer = payload::zeroed(len.saturating_add(128))?;
        buffer.truncate(len);
        if source == Source::Origin {
            buffer.copy_from_slice(&pattern);
        }
        let (remote, buffer) = (engine.remote(keys[thread])?, Buffer::new(gpu, buffer)?);
        let origin = Origin { remote, buffer, pattern, steps: 0, is_right: true };
        Ok(Side::Origin(origin, std::marker::PhantomData))
    })
}
