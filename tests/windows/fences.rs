//! A fence leaves the operations toward the next rank unacknowledged. Nobody may overtake them.

use crate::common::{Launch, scaled};
use crate::fixture::everywhere;
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Hints, Lock, Via};

const WORDS: usize = 4096;

/// In each pair of epochs a short put, which may be a request, is overwritten by a long one, which
/// may take another lane. Every distance between origin and target follows every other.
#[test]
fn no_origin_overtakes_the_previous_epoch_of_another() {
    for ranks in [1, 2, 3, 4, 5] {
        everywhere(ranks, |job, ctx, _| {
            let (mut own, word) = (vec![0usize; WORDS], Datatype::of::<usize>());
            let base = own.as_mut_ptr();
            for mut via in [Via::Bound, Via::Context(ctx)] {
                // SAFETY: `own` outlives the window, and is only read through the pointer.
                let part = unsafe { Part::create(base.cast(), 8 * WORDS, 8) };
                let window =
                    RawWindow::new(via.again(), job.world(), part, &Hints::new(job.engine()))?;
                window.fence(via.again(), Assertions::NO_PRECEDE)?;
                for round in 0..scaled(50).max(ranks * ranks) {
                    for (distance, words) in
                        [(round, vec![0]), (round / ranks, vec![round + 1; WORDS])]
                    {
                        let source = Items::new(words.as_ptr().cast(), words.len(), word);
                        let place =
                            Place::new((job.rank() + distance) % ranks, 0, words.len(), word);
                        // SAFETY: the words stay until the fence.
                        unsafe { window.put(via.again(), source, place, None)? };
                        window.fence(via.again(), Assertions::empty())?;
                    }
                    // SAFETY: nobody writes in this epoch.
                    assert_eq!(unsafe { base.read_volatile() }, round + 1);
                    window.fence(via.again(), Assertions::NO_PUT)?;
                }
                window.free(via)?;
            }
            Ok(())
        });
    }
}

/// Inside `with_bound` the bound context is taken, so a call that needs it fails.
#[test]
fn a_fence_or_an_unlock_that_finds_no_context_leaves_the_window_usable() {
    Launch::new(2).on(&["self,tcp"]).run(|job, _, _| {
        let (mut own, word, none) = (0usize, Datatype::of::<usize>(), Assertions::empty());
        // SAFETY: `own` outlives the window, and is read only after it is freed.
        let part = unsafe { Part::create((&raw mut own).cast(), 8, 8) };
        let window =
            RawWindow::new(Via::Bound, job.world(), part, &Hints::new(job.engine())).unwrap();
        if job.rank() == 0 {
            let source = Items::new(std::ptr::from_ref(&7usize).cast(), 1, word);
            window.lock(Via::Bound, 1, Lock::Shared, none).unwrap();
            // SAFETY: the source is a constant.
            unsafe { window.put(Via::Bound, source, Place::new(1, 0, 1, word), None) }.unwrap();
            job.engine().with_bound(|_| window.unlock(Via::Bound, 1)).unwrap().unwrap_err();
            // The put of the epoch that has failed must not travel with this one.
            window.lock(Via::Bound, 1, Lock::Shared, none).unwrap();
            window.unlock(Via::Bound, 1).unwrap();
            job.engine().with_bound(|_| window.fence(Via::Bound, none)).unwrap().unwrap_err();
        }
        window.fence(Via::Bound, none).unwrap();
        window.fence(Via::Bound, Assertions::NO_SUCCEED).unwrap();
        window.free(Via::Bound).unwrap();
        assert_eq!(own, 0);
    });
}
