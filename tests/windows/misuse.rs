//! Each mistake has its own error, moves no data, and leaves the window usable.

use crate::fixture::{assert_fails, every_flavor, everywhere};
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Error, Flavor, Hints, Layout, Lock, Op, Via};

#[test]
fn bad_operations_are_refused() {
    every_flavor::<f64>(2, 4, |job, ctx, it| {
        let (window, other) = (&it.window, 1 - job.rank());
        let (at, double, long) = (it.starts[other], Datatype::of::<f64>(), Datatype::of::<i64>());
        let mixed = Datatype::structure(&[(1, 0, double), (1, 8, long)])?;
        let backwards = Datatype::vector(2, 1, -1, double)?;
        window.lock(&mut *ctx, other, Lock::Shared, |epoch| {
            assert_fails!(epoch.put(job.rank(), at, &[1.0]), Error::NoEpoch { .. });
            assert_fails!(epoch.put(2, 0, &[1.0]), Error::NoSuchRank { rank: 2, size: 2 });
            assert_fails!(epoch.put(other, usize::MAX / 4, &[1.0]), Error::Overflow);
            assert_fails!(
                epoch.put(other, Layout::new(at, usize::MAX, double), &[1.0]),
                Error::Overflow
            );
            assert_fails!(
                epoch.put(other, at, Layout::new(0, 2, double).of(&[1.0][..])),
                Error::OutsideBuffer { .. }
            );
            assert_fails!(
                epoch.put(other, at, Layout::new(0, 1, &backwards).of(&[1.0; 2][..])),
                Error::OutsideBuffer { .. }
            );
            assert_fails!(
                epoch.put(other, Layout::new(at, 2, double), &[1.0]),
                Error::TypeMismatch(_)
            );
            let as_double = Layout::new(0, 1, double).of(&[1.0][..]);
            assert_fails!(
                epoch.put(other, Layout::new(at, 1, long), as_double),
                Error::TypeMismatch(_)
            );
            assert_fails!(
                epoch.accumulate(other, Layout::new(at, 1, long), &[1.0], Op::Sum),
                Error::TypeMismatch(_)
            );
            assert_fails!(
                epoch.accumulate(other, Layout::new(at, 1, &mixed), &[1.0; 2], Op::Sum),
                Error::TypeMismatch(_)
            );
            assert_fails!(
                epoch.accumulate(other, at, &[1.0], Op::BitOr),
                Error::Unsupported { op: Op::BitOr, .. }
            );
            assert_fails!(epoch.compare_swap(other, at, 0.0, 1.0), Error::TypeMismatch(_));
            for place in [Layout::from(at + 3), Layout::new(at, 1, &backwards)] {
                let outcome = epoch.put(other, place, &[1.0; 2]).and_then(|()| epoch.flush(other));
                match window.flavor() {
                    Flavor::Dynamic => assert_fails!(outcome, Error::NotAttached),
                    _ => assert_fails!(outcome, Error::OutOfRange { size: 32, .. }),
                }
            }
            epoch.put(other, at + 1, &[2.0])
        })?;
        if window.flavor() != Flavor::Dynamic {
            assert_fails!(window.attach(vec![0.0]), Error::WrongFlavor { call: "attach", .. });
            assert_fails!(window.read(4, &mut [0.0]), Error::OutOfRange { .. });
        }
        assert_eq!(it.settled(job, ctx)?, [0.0, 2.0, 0.0, 0.0]);
        Ok(())
    });
}

#[test]
fn calls_in_the_wrong_epoch_are_refused() {
    everywhere(2, |job, _, _| {
        let hints = Hints::new(job.engine());
        assert_fails!(hints.clone().with("transports=tcp"), Error::Invalid(_));
        assert_fails!(
            hints.clone().with("no_locks=perhaps"),
            Error::Engine(ferry::Error::Config(_))
        );
        let window = RawWindow::new(
            Via::Bound,
            job.world(),
            Part::allocate(1, 1),
            &hints.with("no_locks=on")?,
        )?;
        let (other, none, byte, via) =
            (1 - job.rank(), Assertions::empty(), Datatype::of::<u8>(), || Via::Bound);
        // SAFETY: the source is a constant.
        let put = |rank| unsafe {
            window.put(via(), Items::new(&1, 1, byte), Place::new(rank, 0, 1, byte), None)
        };
        let attempt = |call| match call {
            "lock" => window.lock(via(), other, Lock::Shared, none),
            "unlock" => window.unlock(via(), other),
            "lock_all" => window.lock_all(via(), none),
            "unlock_all" => window.unlock_all(via()),
            "fence" => window.fence(via(), none),
            "start" => window.start(via(), &[], none),
            "complete" => window.complete(via()),
            "post" => window.post(via(), &[], none),
            "wait" => window.wait(via()),
            "flush" => window.flush(via(), None),
            _ => window.free(via()),
        };
        let refuses = |calls: &'static str| {
            for wanted in calls.split(' ') {
                assert!(
                    matches!(attempt(wanted), Err(Error::WrongEpoch { call, .. }) if call == wanted),
                    "{wanted}"
                );
            }
        };
        assert_fails!(attempt("lock"), Error::NoLocks);
        assert_fails!(attempt("lock_all"), Error::NoLocks);
        window.lock_all(via(), Assertions::NO_CHECK).and(put(other)).and(attempt("unlock_all"))?;
        window.lock(via(), other, Lock::Exclusive, Assertions::NO_CHECK).and(attempt("unlock"))?;
        window.set_no_locks(false)?;
        assert_fails!(put(other), Error::NoEpoch { .. });
        assert_fails!(window.start(via(), &[0, 0], none), Error::Invalid(_));
        refuses("unlock unlock_all complete wait flush");
        for (open, wrong, close) in [
            ("lock", "lock lock_all unlock_all fence start complete free", "unlock"),
            ("lock_all", "lock unlock lock_all fence start free", "unlock_all"),
            ("start", "lock unlock lock_all fence start flush free", "complete"),
            ("post", "post fence free", "wait"),
        ] {
            attempt(open)?;
            refuses(wrong);
            if open != "lock_all" {
                assert_fails!(put(job.rank()), Error::NoEpoch { .. });
            }
            attempt(close)?;
        }
        attempt("fence").and(put(other))?;
        refuses("lock lock_all start post flush free");
        // A fence that no operation follows begins no epoch.
        ["fence", "lock", "unlock"].into_iter().try_for_each(attempt)?;
        // SAFETY: the window has one byte, and nobody writes it now.
        assert_eq!(unsafe { window.extent(job.rank())?.base.read_volatile() }, 1);
        attempt("free")
    });
}
