//! Puts, gets and atomics that never wait, and the ways to hear of their end.

use crate::common::{Random, Traffic, pattern};
use crate::{bytes_of, with_pair};
use ferry::{AtomicOp, Block, Completion, CompletionQueue, Counter, Error, Operation, Posted};
use std::sync::mpsc;

const LEN: usize = 6 << 20;

#[test]
fn a_long_transfer_begins_with_progress_and_a_flush_or_a_fence_covers_it() {
    with_pair("", |mut pair, _| {
        for region in [
            pair.server.engine.allocate(LEN).unwrap(),
            pair.server.engine.expose(vec![0u8; LEN]).unwrap(),
        ] {
            let (remote, ctx) =
                (pair.client.engine.remote(region.key()).unwrap(), &mut pair.client.ctx);
            let put = ctx.put_async(&remote, 0, pattern(1, LEN));
            assert!(
                !put.is_done()
                    && !ctx.is_flushed(1)
                    && bytes_of(&region).iter().all(|&byte| byte == 0)
            );
            ctx.flush(1).unwrap();
            assert!(put.is_done() && bytes_of(&region) == pattern(1, LEN));
            drop(ctx.put_async(&remote, 0, vec![2; LEN]));
            ctx.fence()
                .and_then(|()| ctx.put(&remote, LEN - 1, &[3]))
                .and_then(|()| ctx.flush_all())
                .unwrap();
            assert_eq!(bytes_of(&region)[LEN - 2..], [2, 3]);
        }
    });
}

#[test]
fn lists_of_blocks_go_both_ways_between_regions() {
    with_pair("", |mut pair, set| {
        let (mut random, done, traffic) =
            (Random::new(7), Completion::new(), Traffic::from_now(&pair.client.engine));
        let (theirs, ours) = (
            pair.server.engine.expose(pattern(2, LEN)).unwrap(),
            pair.client.engine.allocate(LEN).unwrap(),
        );
        let (remote, ctx) =
            (pair.client.engine.remote(theirs.key()).unwrap(), &mut pair.client.ctx);
        // Some are empty, some adjoin, and one is longer than any batch.
        let slot = |nth: usize| Block {
            local: nth * 2000,
            remote: (nth * 7 % 1500) * 2000,
            len: [0, 2000, random.below(2000)][nth % 3],
        };
        let mut blocks = Vec::from_iter((0..1500).map(slot));
        blocks.extend([(0, 1000), (1000, 5), (1005, 2 << 20)].map(|(at, len)| Block {
            local: (3 << 20) + at,
            remote: (4 << 20) - 2000 + at,
            len,
        }));
        let (mut expected, mut back) = (vec![0; LEN], vec![0; LEN]);
        for &Block { local, remote, len } in &blocks {
            expected[local..][..len].copy_from_slice(&bytes_of_range(remote, len));
            back[remote..][..len].copy_from_slice(&expected[local..][..len]);
        }
        assert_eq!(
            ctx.post_operation(&remote, &ours, Operation::Get(&blocks), &done).unwrap(),
            Posted::Queued
        );
        ctx.wait(&done).unwrap();
        assert!(bytes_of(&ours) == expected);
        let gets =
            traffic.assert_on(&[if set.has("cma") { "cma" } else { set.lane() }], Counter::Gets);
        assert!(!set.has("cma") || gets < 5, "{gets} system calls");

        theirs.write(0, &vec![0; LEN]).unwrap();
        let _ = ctx.post_operation(&remote, &ours, Operation::Put(&blocks), &done).unwrap();
        for (local, remote_offset) in [(LEN, 0), (0, LEN), (usize::MAX, 0)] {
            let beyond = [Block { local, remote: remote_offset, len: 1 }];
            assert!(matches!(
                ctx.post_operation(&remote, &ours, Operation::Put(&beyond), &done),
                Err(Error::OutOfBounds { .. })
            ));
        }
        drop(ours);
        ctx.wait(&done).unwrap();
        assert!(theirs.into_vec::<u8>().unwrap() == back);
    });

    fn bytes_of_range(offset: usize, len: usize) -> Vec<u8> {
        thread_local!(static ALL: Vec<u8> = pattern(2, LEN));
        ALL.with(|all| all[offset..][..len].to_vec())
    }
}

#[test]
fn a_target_that_does_not_answer_makes_calls_busy_and_never_wait() {
    crate::Launch::new(1)
        .on(&["self,sysv", "self,tcp"])
        .config("progress_thread=off; max_outstanding=50")
        .run_bare(|set| {
            let [mut target, mut origin] = [(); 2].map(|()| crate::Side::open(&set.config));
            let (word, olds) = (
                target.engine.expose(vec![0u64]).unwrap(),
                origin.engine.expose(vec![0u64; 1000]).unwrap(),
            );
            origin.engine.add_peer(target.engine.address()).unwrap();
            let (remote, queue, mut posted) =
                (origin.engine.remote(word.key()).unwrap(), CompletionQueue::new(), 0);
            let add = |nth| {
                Operation::Atomic(Block { local: 8 * nth, remote: 0, len: 8 }, AtomicOp::Add, 1)
            };
            while let done = Completion::new()
                && origin.ctx.post_operation(&remote, &olds, add(posted), &done).unwrap()
                    == Posted::Queued
            {
                queue.watch(&done, posted as u64);
                posted += 1;
            }
            let (cancelled, last) = (
                origin.ctx.fetch_atomic_async(&remote, 0, AtomicOp::Swap, 0u64),
                origin.ctx.compare_swap_async(&remote, 0, posted as u64, 1 << 40),
            );
            cancelled.cancel(&mut origin.ctx);
            assert!(
                posted > 50
                    && queue.pop().is_none()
                    && matches!(cancelled.wait(&mut origin.ctx), Err(Error::Cancelled))
            );
            crate::eventually("the target to catch up", || {
                target.ctx.progress().unwrap();
                origin.ctx.progress().unwrap();
                last.is_done()
            });
            assert!(
                std::iter::from_fn(|| queue.pop())
                    .map(|it| it.1.map(|()| it.0).unwrap())
                    .eq(0..posted as u64)
            );
            assert!(olds.into_vec::<u64>().unwrap()[..posted].iter().copied().eq(0..posted as u64));
            assert_eq!(
                (last.wait(&mut origin.ctx).unwrap(), word.into_vec::<u64>().unwrap()),
                (posted as u64, vec![1 << 40])
            );
        });
}

#[test]
fn nothing_of_a_cancelled_put_lands_after_its_end() {
    with_pair("", |mut pair, _| {
        let region = pair.server.engine.expose(vec![0u8; 8 * LEN]).unwrap();
        let (remote, ctx) =
            (pair.client.engine.remote(region.key()).unwrap(), &mut pair.client.ctx);
        let (put, mut first) = (ctx.put_async(&remote, 0, vec![1; 8 * LEN]), [0]);
        ctx.wait_until(|| region.read(0, &mut first).is_ok() && first == [1]).unwrap();
        put.cancel(ctx);
        assert!(matches!(put.wait(ctx), Err(Error::Cancelled)));
        let at_the_end = bytes_of(&region);
        ctx.flush(1).unwrap();
        assert!(at_the_end.last() == Some(&0) && bytes_of(&region) == at_the_end);
    });
}

#[test]
fn a_callback_runs_once_with_its_own_operations_outcome() {
    with_pair("", |mut pair, _| {
        let [kept, dropped] = [(); 2].map(|()| pair.server.engine.expose(vec![0u8; LEN]).unwrap());
        let (remotes, local) = (
            [&dropped, &kept].map(|it| pair.client.engine.remote(it.key()).unwrap()),
            pair.client.engine.allocate(LEN).unwrap(),
        );
        let (sender, outcomes) = mpsc::channel();
        for (nth, remote) in remotes.iter().enumerate() {
            let (done, sender) = (Completion::new(), sender.clone());
            let _ = pair
                .client
                .ctx
                .post_operation(
                    remote,
                    &local,
                    Operation::Put(&[Block { local: 0, remote: 0, len: LEN }]),
                    &done,
                )
                .unwrap();
            pair.client.ctx.then(&done, move |_, outcome| {
                sender
                    .send((nth, outcome.map_err(|it| matches!(it, Error::Stale { rank: 1 }))))
                    .unwrap()
            });
        }
        pair.client.ctx.then(&Completion::new(), move |_, outcome| {
            sender.send((2, outcome.map_err(|_| false))).unwrap()
        });
        drop(dropped);
        let mut heard = std::collections::BTreeMap::new();
        pair.until(|_| {
            outcomes.try_iter().all(|it| heard.insert(it.0, it.1).is_none()) && heard.len() == 3
        });
        assert_eq!(Vec::from_iter(heard.into_values()), [Err(true), Ok(()), Ok(())]);
        pair.client.ctx.flush_all().unwrap();
    });
}
