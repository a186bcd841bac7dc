//! Active messages. The handler checks every message's place in the order, and every byte of the
//! last one of each round. With a GPU, each payload goes to an address in the receiver's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ferry::{Context, Message, Port, Rank, Region, RemoteAddress, RemoteKey, Tag};
use zerocopy::FromZeros;

use super::payload;
use super::stage::{Player, Role, Sample, Stage};
use crate::Result;
use crate::buffer::Buffer;

const DATA: Tag = 0;
const RECEIPT: Tag = 1;

/// Touched by one thread only, from its loop and from its handler.
#[derive(Default)]
#[repr(align(128))]
struct Inbox {
    pattern: Vec<u8>,
    on_gpu: Option<Region>,
    received: AtomicU64,
    /// The step that ends the round.
    last: AtomicU64,
    wrong: AtomicBool,
}

impl Inbox {
    fn receive(&self, message: &Message) {
        let (step, bytes) = (self.received.load(Relaxed) + 1, message.payload());
        let is_right = match (&self.on_gpu, step == self.last.load(Relaxed)) {
            (None, true) => payload::is_stamped(bytes, &self.pattern, step),
            (None, false) => bytes.len() == self.pattern.len() && payload::has_stamp(bytes, step),
            (Some(_), false) => message.address().is_some_and(|it| it.1 == self.pattern.len()),
            (Some(region), true) => {
                let mut bytes = vec![0; region.len()];
                region.read(0, &mut bytes).is_ok()
                    && payload::is_stamped(&bytes, &self.pattern, step)
            }
        };
        if !is_right {
            self.wrong.store(true, Relaxed);
        }
        self.received.store(step, Relaxed);
    }
}

struct Talker<const ECHO: bool> {
    role: Role,
    peer: Rank,
    /// Whether a stream says that more will follow.
    batches: bool,
    outgoing: Buffer,
    /// Where the peer's inbox is, if on a GPU.
    address: RemoteAddress,
    steps: u64,
    inbox: Arc<Inbox>,
}

impl<const ECHO: bool> Talker<ECHO> {
    #[inline]
    fn send(&mut self, context: &mut Context, step: u64) -> ferry::Result<()> {
        let Some(bytes) = self.outgoing.on_host() else { return self.send_from_gpu(context) };
        payload::stamp(bytes, step);
        context.send(Port::new(self.peer, context.id()), DATA, &[], bytes)
    }

    #[inline]
    fn send_more(&mut self, context: &mut Context, step: u64) -> ferry::Result<()> {
        let Some(bytes) = self.outgoing.on_host() else { return self.send_from_gpu(context) };
        payload::stamp(bytes, step);
        context.message(Port::new(self.peer, context.id()), DATA).more().send(bytes)
    }

    #[cold]
    fn send_from_gpu(&mut self, context: &mut Context) -> ferry::Result<()> {
        let (to, (from, len)) = (Port::new(self.peer, context.id()), self.outgoing.parts());
        let message = context.message(to, DATA).to_address(self.address);
        // SAFETY: the buffer is left alone until the peer has the last message of the round.
        unsafe { if ECHO { message.send_from(from, len) } else { message.start(from, len) } }
    }

    #[inline]
    fn wait_for(&self, context: &mut Context, step: u64) -> ferry::Result<()> {
        context.wait_until(|| self.inbox.received.load(Relaxed) >= step)
    }
}

impl<const ECHO: bool> Player for Talker<ECHO> {
    const OPERATIONS: u64 = if ECHO { 2 } else { 1 };

    fn play(&mut self, context: &mut Context, count: u64) -> ferry::Result<()> {
        let mut steps = self.steps + 1..=self.steps + count;
        self.steps += count;
        self.inbox.last.store(self.steps, Relaxed);
        self.outgoing.write(&self.steps.to_le_bytes())?;
        match self.role {
            Role::Origin if ECHO => steps.try_for_each(|step| {
                self.send(context, step)?;
                self.wait_for(context, step)
            }),
            Role::Target if ECHO => steps.try_for_each(|step| {
                self.wait_for(context, step)?;
                self.send(context, step)
            }),
            Role::Origin => {
                steps.try_for_each(|step| {
                    if self.batches {
                        self.send_more(context, step)
                    } else {
                        self.send(context, step)
                    }
                })?;
                context.recv(RECEIPT).map(drop)
            }
            Role::Target => {
                self.wait_for(context, self.steps)?;
                context.send(Port::new(self.peer, context.id()), RECEIPT, &[], &[])
            }
        }
    }

    fn verify(&mut self, _: &mut Context, total: u64) -> ferry::Result<bool> {
        let expected = if ECHO || self.role == Role::Target { total } else { 0 };
        Ok(!self.inbox.wrong.load(Relaxed) && self.inbox.received.load(Relaxed) == expected)
    }
}

pub fn ping_pong(stage: &mut Stage<'_>) -> Result<Sample> {
    talk::<true>(stage, false)
}

pub fn stream(stage: &mut Stage<'_>) -> Result<Sample> {
    talk::<false>(stage, false)
}

pub fn batched_stream(stage: &mut Stage<'_>) -> Result<Sample> {
    talk::<false>(stage, true)
}

fn talk<const ECHO: bool>(stage: &mut Stage<'_>, batches: bool) -> Result<Sample> {
    let (engine, gpu, target) = (stage.job.engine(), stage.gpu, stage.target());
    let inbox = |thread| {
        let pattern = payload::pattern(thread, stage.bytes)?;
        let on_gpu = gpu.map(|gpu| engine.allocate_on_gpu(gpu, stage.bytes)).transpose()?;
        Ok(Arc::new(Inbox { pattern, on_gpu, ..Inbox::default() }))
    };
    let inboxes = (0..stage.threads).map(inbox).collect::<Result<Vec<_>>>()?;
    let key = |it: &Arc<Inbox>| it.on_gpu.as_ref().map_or(RemoteKey::new_zeroed(), Region::key);
    let mut keys = [0, target].map(|rank| (rank, Vec::from_iter(inboxes.iter().map(key))));
    for (rank, keys) in &mut keys {
        stage.job.world().broadcast(stage.context, *rank, keys)?;
    }
    let by_thread = inboxes.clone();
    engine.on(DATA, move |context, message| by_thread[context.id() - 1].receive(message))?;
    let sample = stage.time(|role, thread| {
        let ((peer, keys), inbox) =
            (&keys[usize::from(role == Role::Origin)], inboxes[thread].clone());
        let (outgoing, address) = (Buffer::new(gpu, inbox.pattern.clone())?, keys[thread].into());
        Ok(Talker::<ECHO> { role, peer: *peer, batches, outgoing, address, steps: 0, inbox })
    })?;
    engine.remove_handler(DATA)?;
    Ok(sample)
}
