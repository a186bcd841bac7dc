//! Accumulates are atomic against each other, in order, and exact, whoever applies them.

use crate::common::{Launch, Traffic, has_verbs, scaled};
use crate::fixture::{Fixture, every_flavor, with_hints};
use ferry::Counter;
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::reduce::{DoubleInt, Scalar};
use ferry::window::{Datatype, Flavor, Hints, Layout, Lock, Op, Via};

const BOTH: &[&str] = &["", "acc_single_intrinsic=on"];

#[test]
fn a_ring_of_bulk_sums_and_fetching_adds_is_exact() {
    let rounds = scaled(10_000) as i32;
    every_flavor::<i32>(3, 1024, |job, ctx, it| {
        let (next, previous) = ((job.rank() + 1) % 3, (job.rank() + 2) % 3);
        it.window.lock_all(&mut *ctx, |epoch| {
            let mut requests = Vec::new();
            for _ in 0..rounds {
                epoch.accumulate(next, it.starts[next], &[1; 1024], Op::Sum)?;
                requests.push(epoch.rget_accumulate(
                    previous,
                    it.starts[previous],
                    &[1],
                    vec![0],
                    Op::Sum,
                )?);
            }
            assert!(epoch.wait_all(requests)?.is_sorted_by(|a, b| a < b));
            Ok(())
        })?;
        let own = it.settled(job, ctx)?;
        assert_eq!(own[0], 2 * rounds);
        assert!(own[1..].iter().all(|&sum| sum == rounds));
        Ok(())
    });
}

#[test]
fn only_a_matching_compare_swap_writes() {
    with_hints::<u64>(3, 3, BOTH, |job, ctx, it| {
        it.window.lock_all(&mut *ctx, |epoch| {
            for rank in 0..3 {
                let (at, value) = (it.starts[rank] + job.rank(), 1 << 40 | job.rank() as u64);
                assert_eq!(epoch.compare_swap(rank, at, 1 << 40, 9)?, 0);
                assert_eq!(epoch.compare_swap(rank, at, 0, value)?, 0);
                assert_eq!(epoch.compare_swap(rank, at, 0, 9)?, value);
            }
            Ok(())
        })?;
        assert_eq!(it.settled(job, ctx)?, [0, 1, 2].map(|rank| 1 << 40 | rank));
        Ok(())
    });
}

#[test]
fn small_and_misaligned_cells_leave_their_neighbours_alone() {
    crate::fixture::everywhere(3, |job, ctx, _| {
        for hints in BOTH {
            let (mut own, hints) = ([0u64; 4], Hints::new(job.engine()).with(hints)?);
            // SAFETY: `own` is not touched until the window is gone.
            let part = unsafe { Part::create(own.as_mut_ptr().cast(), 32, 1) };
            let window = RawWindow::new(ctx.into(), job.world(), part, &hints)?;
            window.lock_all(ctx.into(), Assertions::empty())?;
            let cells = [
                (1, Scalar::U8),
                (2, Scalar::U8),
                (4, Scalar::U16),
                (6, Scalar::I16),
                (13, Scalar::U64),
            ];
            for (at, scalar) in cells.into_iter().cycle().take(5 * 20) {
                let (datatype, one, mut old) = (Datatype::scalar(scalar), 1u64, 0u64);
                let (place, item) = (Place::new(0, at, 1, datatype), |at: *const u64| {
                    Items::new(at.cast(), 1, datatype)
                });
                // SAFETY: the buffers are not used before the flush.
                unsafe {
                    window.accumulate(
                        ctx.into(),
                        Op::Sum,
                        item(&one),
                        Some(item(&raw mut old)),
                        place,
                        None,
                    )?
                };
                loop {
                    window.flush(ctx.into(), Some(0))?;
                    let (expected, new) = (old, old + 1);
                    let [new, compared] =
                        [&new, &expected].map(|word| std::ptr::from_ref(word).cast());
                    // SAFETY: as above.
                    unsafe {
                        window.compare_swap(
                            ctx.into(),
                            compared,
                            new,
                            (&raw mut old).cast(),
                            place,
                            None,
                        )?
                    };
                    window.flush(ctx.into(), Some(0))?;
                    if old == expected {
                        break;
                    }
                }
            }
            window.unlock_all(ctx.into())?;
            window.free(ctx.into())?;
            drop(window);
            let is_cell = |byte| job.rank() == 0 && cells.iter().any(|cell| cell.0 == byte);
            let expected: Vec<u8> =
                (0..32).map(|byte| if is_cell(byte) { 120 } else { 0 }).collect();
            assert_eq!(zerocopy::IntoBytes::as_bytes(&own), expected);
        }
        Ok(())
    });
}

#[test]
fn a_fetch_never_sees_half_a_replacement() {
    every_flavor::<DoubleInt>(3, 600, |job, ctx, it| {
        it.window.lock_all(&mut *ctx, |epoch| {
            for round in 0..scaled(200) as i32 {
                let mut pairs = [DoubleInt::new(round.into(), round); 600];
                if job.rank() == round as usize % 3 {
                    epoch.accumulate(0, it.starts[0], &pairs, Op::Replace)?;
                } else {
                    epoch.get_accumulate(0, it.starts[0], &[], &mut pairs, Op::NoOp)?;
                    assert!(pairs.iter().all(|pair| pair.value == pair.index.into()), "{pairs:?}");
                }
            }
            Ok(())
        })
    });
}

#[test]
fn overlapping_accumulates_of_one_origin_keep_their_order() {
    with_hints::<u64>(3, 3 * 20_000, BOTH, |job, ctx, it| {
        // With the hint, each element is a few trips through an emulated NIC.
        let is_hinted = it.window.hints().get("acc_single_intrinsic").unwrap() == "on";
        let shorten = |len: usize| len.div_ceil(if has_verbs() && is_hinted { 150 } else { 1 });
        let (at, mut expected) = (20_000 * job.rank(), vec![0u64; shorten(20_000)]);
        let mut got = expected.clone();
        it.window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| {
            for (step, len) in
                [1, 20_000, 2, 900, 1, 9000, 3, 20_000, 1].map(shorten).into_iter().enumerate()
            {
                let (op, items) =
                    ([Op::Replace, Op::Product, Op::Sum][step % 3], vec![step as u64 + 2; len]);
                epoch.accumulate(0, it.starts[0] + at, &items, op)?;
                ferry::window::reduce::reduce(op, &mut expected[..len], &items).unwrap();
            }
            epoch.get_accumulate(0, it.starts[0] + at, &[], &mut got, Op::NoOp)
        })?;
        assert!(got == expected);
        Ok(())
    });
}

#[test]
fn accumulates_of_threads_that_take_turns_keep_their_order() {
    every_flavor::<usize>(2, 1, |job, ctx, it| {
        let (turns, other) = (std::sync::Barrier::new(2), 1 - job.rank());
        it.window.lock_all(Via::Bound, |epoch| {
            let shared = epoch.share();
            let take_turns = |me: usize| {
                shared.join(Via::Bound, |epoch| {
                    for turn in 0..100 {
                        if turn % 2 == me {
                            assert_eq!(
                                epoch.fetch_and_op(other, it.starts[other], 0, Op::NoOp)?,
                                turn
                            );
                            epoch.accumulate(other, it.starts[other], &[turn + 1], Op::Replace)?;
                        }
                        turns.wait();
                    }
                    Ok(())
                })
            };
            std::thread::scope(|scope| {
                scope.spawn(|| take_turns(1).unwrap());
                take_turns(0)
            })
        })?;
        assert_eq!(it.settled(job, ctx)?, [100]);
        Ok(())
    });
}

#[test]
fn pairs_with_padding_find_their_extremes() {
    every_flavor::<DoubleInt>(3, 4, |job, ctx, it| {
        let (rank, every_second) =
            (job.rank() as i32, Datatype::vector(2, 1, 2, Datatype::of::<DoubleInt>())?);
        let mine = [DoubleInt::new(5.0, 9 - rank), DoubleInt::new(rank.into(), rank)];
        it.window.fence(&mut *ctx, |epoch| {
            epoch.accumulate(0, Layout::new(it.starts[0], 1, &every_second), &mine, Op::MaxLoc)
        })?;
        let own: Vec<_> = it.own().iter().map(|pair| (pair.value, pair.index)).collect();
        assert!(rank > 0 || own == [(5.0, 7), (0.0, 0), (2.0, 2), (0.0, 0)], "{own:?}");
        Ok(())
    });
}

/// The target turns non-dumpable while the origin's accumulates, each of many pieces, go on.
#[test]
fn each_piece_of_an_accumulate_is_applied_once_when_the_kernel_comes_to_refuse_cma() {
    const LEN: usize = 1 << 19;
    // Unlike posix, sysv attaches to a process without being allowed to trace it.
    let launch = Launch::new(2).on(&["self,sysv,cma"]).config("progress_thread=off");
    launch.run(|job, ctx, _| {
        let it = Fixture::<u64>::new(job, ctx, Flavor::Create, LEN, "").unwrap();
        it.window.fence(&mut *ctx, |_| Ok(())).unwrap();
        give_up_tracing_others();
        let mut rounds = [0];
        if job.rank() == 0 {
            let (traffic, ones) = (Traffic::from_now(job.engine()), vec![1; LEN]);
            let mut before = vec![0; LEN];
            while traffic.total(Counter::Calls) == 0 {
                let added = it.window.lock(&mut *ctx, 1, Lock::Shared, |epoch| {
                    epoch.get_accumulate(1, 0, &ones[..], &mut before[..], Op::Sum)
                });
                added.unwrap();
                assert!(before.iter().all(|&item| item == rounds[0]));
                rounds[0] += 1;
            }
            traffic.assert_on(&["cma"], Counter::Puts);
            traffic.assert_on(&["sysv"], Counter::Calls);
        } else {
            let mut first = [0];
            while first == [0] {
                it.window.read(0, &mut first).unwrap();
                std::thread::yield_now();
            }
            nix::sys::prctl::set_dumpable(false).unwrap();
        }
        job.world().broadcast(ctx, 0, &mut rounds).unwrap();
        let expected = rounds[0] * job.rank() as u64;
        assert!(it.settled(job, ctx).unwrap().iter().all(|&item| item == expected));
    });
}

/// Root may copy even with a process that is not dumpable. This takes that from the calling thread.
fn give_up_tracing_others() {
    const VERSION_3: u32 = 0x2008_0522;
    const SYS_PTRACE: u32 = 1 << 19;
    let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: both arrays have the layout of this version, in which the effective set comes first.
    unsafe {
        assert_eq!(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()), 0);
        sets[0] &= !SYS_PTRACE;
        assert_eq!(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()), 0);
    }
}
