//! Small operations allocate nothing.

use crate::common::{Counting, Memory, Traffic, on_every_set};
use ferry::{AtomicOp, Context, Counter};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Pools fill at first, and again when threads meet in a new order. So this looks for a run of a
/// hundred rounds in which no thread of the process allocates at all.
fn assert_steady(what: &str, ctx: &mut Context, mut round: impl FnMut(&mut Context)) {
    let run = |_| {
        let before = Counting::calls();
        (0..100).for_each(|_| round(ctx));
        Counting::calls() - before
    };
    let counts = [(); 10].map(run);
    assert!(counts.contains(&0), "{what} allocated: {counts:?}");
}

#[test]
fn small_operations_allocate_nothing_at_either_end() {
    on_every_set(2, |job, ctx, set| {
        let (other, traffic) = (1 - job.rank(), Traffic::from_now(job.engine()));
        job.engine().on(1, |ctx, it| ctx.send(it.source(), 0, &[], it.payload()).unwrap()).unwrap();
        assert_steady("messages", ctx, |ctx| {
            ctx.send(other, 1, &[], &[7; 8]).unwrap();
            assert_eq!(ctx.recv(0).unwrap().payload(), [7; 8]);
        });
        traffic.assert_on(&[set.lane()], Counter::Messages);
        for memory in Memory::BOTH {
            let (_region, remotes) = memory.share(job, ctx, 16);
            assert_steady("one-sided operations", ctx, |ctx| {
                ctx.put(&remotes[other], 0, &[1; 8]).unwrap();
                ctx.atomic(&remotes[other], 8, AtomicOp::Add, 1u64).unwrap();
                ctx.flush(other).unwrap();
                ctx.get(&remotes[other], 0, &mut [0; 8]).unwrap();
                ctx.fetch_atomic(&remotes[other], 8, AtomicOp::Add, 1u64).unwrap();
            });
            job.world().barrier(ctx).unwrap();
        }
    });
}
