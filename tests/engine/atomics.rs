//! Atomics on 32 and 64 bits.

use crate::common::{Memory, Traffic, bytes_of, on_every_set, word_of};
use ferry::{AtomicOp, AtomicWord, Completion, Context, Counter, Remote};
use std::fmt::Debug;

/// Leaves `0b0110` in the word, which starts as 0.
fn every_operation<W>(ctx: &mut Context, to: &Remote, at: usize, word: fn(i8) -> W)
where
    W: AtomicWord + PartialEq + Debug,
{
    use AtomicOp::{Add, And, Load, Or, Swap, Xor};
    // The operation, its operand, and what the word holds afterwards.
    let steps =
        [(Add, -1, -1), (Add, 13, 12), (And, 10, 8), (Or, 9, 9), (Xor, 3, 10), (Load, 1, 10)];
    let mut before = 0;
    for (op, operand, after) in steps.into_iter().chain([(Swap, 0, 0)]) {
        assert_eq!(ctx.fetch_atomic(to, at, op, word(operand)).unwrap(), word(before), "{op:?}");
        before = after;
    }
    for (op, operand, after) in steps {
        ctx.atomic(to, at, op, word(operand)).unwrap();
        assert_eq!(ctx.fetch_atomic(to, at, Load, word(0)).unwrap(), word(after), "{op:?}");
    }
    assert_eq!(ctx.compare_swap(to, at, word(9), word(1)).unwrap(), word(10));
    assert_eq!(ctx.compare_swap(to, at, word(10), word(2)).unwrap(), word(10));
    let (mut first, mut second, done) = (word(0), word(0), Completion::new());
    // SAFETY: neither result is used until the wait is over.
    unsafe {
        ctx.start_fetch_atomic(to, at, Add, word(3), &raw mut first, Some(&done)).unwrap();
        ctx.start_compare_swap(to, at, word(5), word(6), &raw mut second, Some(&done)).unwrap();
    }
    ctx.wait(&done).unwrap();
    assert_eq!([first, second], [word(2), word(5)]);
}

#[test]
fn every_operation_works_at_both_widths_and_spares_its_neighbours() {
    on_every_set(2, |job, ctx, set| {
        for memory in Memory::BOTH {
            let (region, remotes) = memory.share(job, ctx, 40);
            let (to, traffic) = (&remotes[1 - job.rank()], Traffic::from_now(job.engine()));
            every_operation(ctx, to, 4, |value| value as u32);
            every_operation(ctx, to, 8, i32::from);
            every_operation(ctx, to, 16, |value| value as u64);
            every_operation(ctx, to, 24, i64::from);
            let count = traffic.assert_on(&[set.lane()], Counter::Atomics);
            let emulated = if memory.is_mapped(set) { 0 } else { count };
            assert_eq!(traffic.total(Counter::Emulated), emulated);
            job.world().barrier(ctx).unwrap();
            let (narrow, wide) = (6u32.to_ne_bytes(), 6u64.to_ne_bytes());
            let expected = [&[0; 4][..], &narrow, &narrow, &[0; 4], &wide, &wide, &[0; 8]];
            assert_eq!(bytes_of(&region, 0, 40), expected.concat());
        }
    });
}

#[test]
fn threads_of_three_ranks_draw_each_ticket_once() {
    on_every_set(3, |job, ctx, set| {
        const DRAWS: u64 = 500;
        for memory in Memory::BOTH {
            let (region, remotes) = memory.share(job, ctx, 16);
            let traffic = Traffic::from_now(job.engine());
            let draw = || {
                let mut ctx = job.context().unwrap();
                for _ in 0..DRAWS {
                    let ticket = ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Add, 1u64).unwrap();
                    ctx.atomic(&remotes[0], 8, AtomicOp::Add, ticket * ticket).unwrap();
                }
                ctx.flush(0).unwrap();
            };
            std::thread::scope(|scope| drop([scope.spawn(draw), scope.spawn(draw)]));
            let lane = if job.rank() == 0 { "self" } else { set.lane() };
            assert_eq!(traffic.assert_on(&[lane], Counter::Atomics), 4 * DRAWS);
            job.world().barrier(ctx).unwrap();
            if job.rank() == 0 {
                let squares = (0..6 * DRAWS).map(|ticket| ticket * ticket).sum();
                assert_eq!([word_of(&region, 0), word_of(&region, 8)], [6 * DRAWS, squares]);
            }
        }
    });
}
