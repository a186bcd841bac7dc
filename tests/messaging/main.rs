//! Messaging for task runtimes, with real processes on real UCT.

#[path = "../common/mod.rs"]
mod common;

mod addresses;
mod builder;
mod completions;
mod examples;
mod flow;
mod frames;
mod futures;
mod priorities;
mod progress;
mod quiescence;
mod random;
mod sizes;

use ferry::{Context, Job, Message, Tag};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

#[global_allocator]
static ALLOCATOR: common::Counting = common::Counting;

/// How often something has happened, on any thread.
#[derive(Clone, Default)]
struct Count(Arc<AtomicUsize>);

impl Count {
    /// Counts the calls of a handler, which is told how many came before.
    fn handling(
        job: &Job,
        tag: Tag,
        handler: impl Fn(&mut Context, &mut Message, usize) + Send + Sync + 'static,
    ) -> Self {
        let count = Self::default();
        let calls = count.clone();
        let counted = move |ctx: &mut Context, message: &mut Message| {
            handler(ctx, message, calls.get());
            calls.add();
        };
        job.engine().on(tag, counted).unwrap();
        count
    }

    fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst)
    }

    fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    fn wait_for(&self, ctx: &mut Context, total: usize) {
        ctx.wait_until(|| self.get() >= total).unwrap();
        assert_eq!(self.get(), total);
    }
}
