//! Private, bound and shared contexts.

use crate::common::{Launch, Memory, Traffic, on_every_set, word_of};
use ferry::{AtomicOp, Counter, Error, Port};
use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread::scope;

#[test]
fn every_context_reaches_every_context() {
    on_every_set(2, |job, _, set| {
        let ports = || (0..2).flat_map(|rank| (1..4).map(move |id| Port::new(rank, id)));
        let traffic = Traffic::from_now(job.engine());
        let talk = |id| {
            let mut ctx = job.engine().context_at(id).unwrap();
            let name = |port: Port| [port.rank() as u8, port.context() as u8];
            ports().for_each(|to| ctx.send(to, 0, &name(to), &[]).unwrap());
            let mut unheard: Vec<_> = ports().collect();
            for _ in ports() {
                let message = ctx.recv(0).unwrap();
                assert_eq!(message.header(), name(ctx.port()));
                unheard.retain(|&port| port != message.source());
            }
            assert_eq!(unheard, []);
        };
        scope(|scope| (1..4).for_each(|id| drop(scope.spawn(move || talk(id)))));
        assert_eq!(traffic.assert_on(&["self", set.lane()], Counter::Messages), 18);
    });
}

#[test]
fn a_message_waits_for_a_context_that_nobody_uses_yet() {
    on_every_set(2, |job, ctx, _| {
        // More than a transport takes without the receiver's help.
        let to = Port::new(1 - job.rank(), 5);
        (0..200).for_each(|number| ctx.send(to, 0, &[number], &[]).unwrap());
        job.world().barrier(ctx).unwrap();
        let mut late = job.engine().context_at(5).unwrap();
        (0..200).for_each(|number| assert_eq!(late.recv(0).unwrap().header(), [number]));
    });
}

#[test]
fn released_contexts_are_reused_at_no_cost() {
    on_every_set(1, |job, _, _| {
        let (engine, descriptors) = (job.engine(), || std::fs::read_dir("/proc/self/fd").unwrap());
        let (first, second) = (job.context().unwrap(), job.context().unwrap());
        assert_eq!([first.id(), second.id()], [1, 2]);
        assert!(matches!(engine.context_at(1), Err(Error::ContextInUse { id: 1 })));
        assert!(matches!(engine.shared_context(2), Err(Error::ContextInUse { id: 2 })));
        assert!(matches!(engine.context_at(1023), Err(Error::NoSuchContext { id: 1023 })));
        drop(first);
        let before = descriptors().count();
        (0..10_000).for_each(|_| assert_eq!(job.context().unwrap().id(), 1));
        assert_eq!(descriptors().count(), before);

        let shared = engine.shared_context(1).unwrap();
        assert!(matches!(engine.context_at(1), Err(Error::ContextInUse { id: 1 })));
        let turn = shared.lock().unwrap();
        assert!(matches!(shared.lock(), Err(Error::ContextInUse { id: 1 })));
        assert!(shared.try_lock().is_none());
        drop(turn);
    });
}

#[test]
fn threads_take_turns_on_a_shared_context() {
    on_every_set(2, |job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        let (shared, other) = (job.engine().shared_context(1).unwrap(), 1 - job.rank());
        let traffic = Traffic::from_now(job.engine());
        // Each blocks in `recv` with a turn, which the others must get meanwhile.
        let talk = |tag: u16| {
            for round in 0..100u8 {
                let mut turn = shared.lock().unwrap();
                turn.fetch_atomic(&remotes[other], 0, AtomicOp::Add, 1u64).unwrap();
                turn.send(Port::new(other, 1), tag, &[round], &[]).unwrap();
                assert_eq!(turn.recv(tag).unwrap().header(), [round]);
            }
        };
        scope(|scope| (0..3).for_each(|tag| drop(scope.spawn(move || talk(tag)))));
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), 300);
        assert_eq!(word_of(&region, 0), 300);
    });
}

#[test]
fn bound_contexts_are_limited_and_flushed_after_their_threads_end() {
    Launch::new(2).config("contexts=2").run(|job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        let (engine, other, all_bound) = (job.engine(), 1 - job.rank(), Barrier::new(5));
        let traffic = Traffic::from_now(engine);
        let work = || {
            let id = engine.with_bound(|ctx| ctx.id()).unwrap();
            all_bound.wait();
            for _ in 0..1000 {
                let add = |ctx: &mut ferry::Context| {
                    assert_eq!(ctx.id(), id);
                    ctx.atomic(&remotes[other], 0, AtomicOp::Add, 1u64).unwrap();
                };
                engine.with_bound(add).unwrap();
            }
            id
        };
        let ids = scope(|scope| [(); 5].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()));
        assert_eq!(BTreeSet::from(ids), [1, 2].into());
        engine.flush_shared(Some(other)).unwrap();
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Atomics), 5000);
        job.world().barrier(ctx).unwrap();
        assert_eq!(word_of(&region, 0), 5000);
    });
}

#[test]
fn a_flush_ends_while_another_thread_keeps_issuing() {
    on_every_set(2, |job, ctx, _| {
        let (_region, remotes) = Memory::Callers.share(job, ctx, 8);
        let (engine, to) = (job.engine(), &remotes[1 - job.rank()]);
        scope(|scope| {
            let flusher = scope.spawn(|| {
                for count in 1..=20u32 {
                    engine
                        .with_bound(|ctx| ctx.atomic(to, 4, AtomicOp::Add, 1u32))
                        .unwrap()
                        .unwrap();
                    engine.flush_shared(Some(to.rank())).unwrap();
                    let seen = job.context().unwrap().fetch_atomic(to, 4, AtomicOp::Load, 0u32);
                    assert_eq!(seen.unwrap(), count);
                }
            });
            while !flusher.is_finished() {
                engine.with_bound(|ctx| ctx.atomic(to, 0, AtomicOp::Add, 1u32)).unwrap().unwrap();
            }
        });
        engine.flush_shared(None).unwrap();
        job.world().barrier(ctx).unwrap();
    });
}
