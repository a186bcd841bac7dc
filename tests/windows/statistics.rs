//! `stats=on` counts what happens, and does not change it.

use crate::common::{Launch, Traffic};
use ferry::Counter;
use ferry::window::raw::{Assertions, Bytes, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Hints, Op, Result, Via};

/// Three puts, a get and two atomics toward `rank`, by the short paths and the general one.
fn access(window: &RawWindow, rank: usize) -> Result<()> {
    let (word, ones, mut old) = (Datatype::of::<u64>(), [1u64; 2], 0u64);
    let (source, result, apart) =
        (ones.as_ptr().cast(), &raw mut old, Datatype::vector(2, 1, 2, word)?);
    let (place, bytes) = (Place::new(rank, 0, 1, word), Bytes { rank, displacement: 0, len: 8 });
    // SAFETY: the buffers have these sizes, and operations on mapped memory are done on return.
    unsafe {
        assert!(window.try_put(source, bytes) && window.try_get(result.cast(), bytes));
        assert!(window.try_add(source, result.cast(), place));
        window.put(Via::Bound, Items::new(source, 1, word), place, None)?;
        window.put(
            Via::Bound,
            Items::new(source, 2, word),
            Place::new(rank, 0, 1, &apart),
            None,
        )?;
        window.accumulate(Via::Bound, Op::Max, Items::new(source, 1, word), None, place, None)?;
    }
    assert!(window.try_flush(rank) && old == 1);
    Ok(())
}

#[test]
fn mapped_accesses_take_no_context_whether_or_not_they_are_counted() {
    for (stats, expected) in [("off", [0; 4]), ("on", [3, 1, 2, 56])] {
        Launch::new(2).on(&["self,posix"]).config(&format!("stats={stats}")).run(|job, ctx, _| {
            let (part, hints) = (Part::allocate(32, 8), Hints::new(job.engine()));
            let window = RawWindow::new(ctx.into(), job.world(), part, &hints).unwrap();
            let other = 1 - job.rank();
            window.lock_all(ctx.into(), Assertions::empty()).unwrap();
            let traffic = Traffic::from_now(job.engine());
            // While this thread has its turn on the bound context, a call that takes that fails.
            job.engine().with_bound(|_| access(&window, other)).unwrap().unwrap();
            let counters = [Counter::Puts, Counter::Gets, Counter::Atomics, Counter::Bytes];
            assert_eq!(counters.map(|counter| traffic.total(counter)), expected);
            if stats == "on" {
                traffic.assert_on(&["posix"], Counter::Puts);
            }
            window.unlock_all(ctx.into()).and(window.free(ctx.into())).unwrap();
        });
    }
}
