//! Active messages. The handler checks every message's place in the order, and every byte of the
//! last one of each round.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ferry::{Context, Port, Rank, Tag};

use super::payload;
use super::stage::{Player, Role, Sample, Stage};
use crate::Result;

const DATA: Tag = 0;
const RECEIPT: Tag = 1;

/// Touched by one thread only, from its loop and from its handler.
#[derive(Default)]
#[repr(align(128))]
struct Inbox {
    pattern: Vec<u8>,
    received: AtomicU64,
    /// The step that ends the round.
    last: AtomicU64,
    wrong: AtomicBool,
}

impl Inbox {
    fn receive(&self, bytes: &[u8]) {
        let step = self.received.load(Relaxed) + 1;
        let is_right = if step == self.last.load(Relaxed) {
            payload::is_stamped(bytes, &self.pattern, step)
        } else {
            bytes.len() == self.pattern.len() && payload::has_stamp(bytes, step)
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
    outgoing: Vec<u8>,
    steps: u64,
    inbox: Arc<Inbox>,
}

impl<const ECHO: bool> Talker<ECHO> {
    #[inline]
    fn send(&mut self, context: &mut Context, step: u64) -> ferry::Result<()> {
        payload::stamp(&mut self.outgoing, step);
        context.send(Port::new(self.peer, context.id()), DATA, &[], &self.outgoing)
    }

    #[inline]
    fn send_more(&mut self, context: &mut Context, step: u64) -> ferry::Result<()> {
        payload::stamp(&mut self.outgoing, step);
        context.message(Port::new(self.peer, context.id()), DATA).more().send(&self.outgoing)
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
    let inbox = |thread| {
        let pattern = payload::pattern(thread, stage.bytes)?;
        Ok(Arc::new(Inbox { pattern, ..Inbox::default() }))
    };
    let inboxes = (0..stage.threads).map(inbox).collect::<Result<Vec<_>>>()?;
    let (engine, by_thread) = (stage.job.engine(), inboxes.clone());
    engine
        .on(DATA, move |context, message| by_thread[context.id() - 1].receive(message.payload()))?;
    let target = stage.target();
    let sample = stage.time(|role, thread| {
        let (peer, inbox) =
            (if role == Role::Origin { target } else { 0 }, inboxes[thread].clone());
        Ok(Talker::<ECHO> { role, peer, batches, outgoing: inbox.pattern.clone(), steps: 0, inbox })
    })?;
    engine.remove_handler(DATA)?;
    Ok(sample)
}
