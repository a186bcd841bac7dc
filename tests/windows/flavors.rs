//! Making windows, and the lanes that carry their data.

use crate::common::{Launch, Traffic, pattern};
use crate::fixture::{FLAVORS, Fixture, assert_fails, every_flavor, everywhere};
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Error, Flavor, Hints, Lock, Memory, Op, Via, Window};
use ferry::{Counter, Group};

#[test]
fn bytes_of_every_size_go_there_and_back() {
    every_flavor::<u8>(3, 1 << 20, |job, ctx, it| {
        let (next, previous) = ((job.rank() + 1) % 3, (job.rank() + 2) % 3);
        for len in [0, 1, 8, 700, 800, 4096, 8240, 26_496, 70_000, (1 << 20) - 3] {
            let mut back = vec![0; len];
            it.window.lock(&mut *ctx, next, Lock::Shared, |epoch| {
                epoch.put(next, it.starts[next] + 3, &pattern(job.rank() + len, len))?;
                epoch.flush(next)?;
                epoch.get(next, it.starts[next] + 3, &mut back)
            })?;
            assert!(back == pattern(job.rank() + len, len), "{len} bytes");
            let own = it.settled(job, ctx)?;
            assert!(own[3..3 + len] == pattern(previous + len, len), "{len} bytes");
            assert!(own[..3].iter().chain(&own[3 + len..]).all(|&byte| byte == 0));
        }
        Ok(())
    });
}

#[test]
fn each_flavor_takes_its_lane() {
    Launch::new(2).config(crate::common::ALWAYS_CMA).run(|job, ctx, set| {
        for flavor in FLAVORS {
            let it = Fixture::<u8>::new(job, ctx, flavor, 1 << 16, "").unwrap();
            let (other, traffic) = (1 - job.rank(), Traffic::from_now(job.engine()));
            let put = |epoch: &mut ferry::window::Epoch<'_, '_, u8>| {
                epoch.put(other, it.starts[other], &[7; 1 << 16])
            };
            it.window.lock_all(&mut *ctx, put).unwrap();
            let (lane, counter) = match flavor {
                Flavor::Shared if !set.maps() || job.rank() == 0 => ("self", Counter::Puts),
                Flavor::Create | Flavor::Dynamic if set.has("cma") => ("cma", Counter::Puts),
                Flavor::Dynamic if !set.maps() => (set.lane(), Counter::Calls),
                _ => (set.lane(), Counter::Puts),
            };
            traffic.assert_on(&[lane], counter);
            assert_eq!(it.settled(job, ctx).unwrap(), [7; 1 << 16]);
        }
    });
}

#[test]
fn every_flavor_works_in_a_job_of_one() {
    every_flavor::<i32>(1, 4, |job, ctx, it| {
        let (window, at) = (&it.window, it.starts[0]);
        assert_eq!((window.rank(), window.size()), (0, 1));
        assert_eq!(window.len_of(0)?, if window.flavor() == Flavor::Dynamic { 0 } else { 4 });
        window.fence(&mut *ctx, |epoch| epoch.put(0, at, &[1]))?;
        window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| epoch.put(0, at + 1, &[2]))?;
        window.lock_all(Via::Bound, |epoch| epoch.accumulate(0, at + 2, &[3], Op::Max))?;
        window.expose(&mut *ctx, &[0], |via| {
            window.access(via, &[0], |epoch| epoch.put(0, at + 3, &[4]))
        })?;
        assert_eq!(it.settled(job, ctx)?, [1, 2, 3, 4]);
        Ok(())
    });
}

#[test]
fn sizes_and_units_are_the_targets_and_may_be_nothing() {
    everywhere(3, |job, _, _| {
        let mut own = [10i32, 20, 30, 40];
        let (base, size) =
            if job.rank() == 0 { (own.as_mut_ptr().cast(), 16) } else { (std::ptr::null_mut(), 0) };
        // SAFETY: `own` is not touched until the window is gone.
        let part = unsafe { Part::create(base, size, [4, 1, 64][job.rank()]) };
        let window = RawWindow::new(Via::Bound, job.world(), part, &Hints::new(job.engine()))?;
        let (int, one, mut old, mut got) = (Datatype::of::<i32>(), 1, 0i32, 0i32);
        let item = |at: *const i32| Items::new(at.cast(), 1, int);
        window.lock(Via::Bound, 0, Lock::Shared, Assertions::empty())?;
        window.flush(Via::Bound, Some(0))?;
        // SAFETY: the buffers are not used before the unlock.
        unsafe {
            window.get(Via::Bound, item(&raw mut got), Place::new(0, 1, 1, int), None)?;
            let add = |at, old| {
                window.accumulate(
                    Via::Bound,
                    Op::Sum,
                    item(&one),
                    Some(item(old)),
                    Place::new(0, at, 1, int),
                    None,
                )
            };
            add(3, &raw mut old)?;
            assert_fails!(add(4, &raw mut old), Error::OutOfRange { rank: 0, size: 16, .. });
        }
        window.unlock(Via::Bound, 0)?;
        assert!(got == 20 && (40..43).contains(&old), "{got} {old}");
        window.free(Via::Bound)?;
        drop(window);
        assert_eq!(own, [10, 20, 30, if job.rank() == 0 { 43 } else { 40 }]);
        Ok(())
    });
}

#[test]
fn a_shared_window_is_one_piece_or_page_aligned() {
    everywhere(3, |job, ctx, _| {
        for apart in [false, true] {
            let hints =
                Hints::new(job.engine()).with(&format!("alloc_shared_noncontig={apart}"))?;
            let part = Part::shared([0, 24, 8][job.rank()], 8);
            let window = RawWindow::new(ctx.into(), job.world(), part, &hints)?;
            let [first, last] = [None, Some(2)].map(|rank| window.shared_query(rank).unwrap());
            assert_eq!((first.size, first.unit, last.size), (24, 8, 8));
            assert_eq!(last.base.addr() - first.base.addr() == 24, !apart);
            assert_eq!(last.base.addr() % 4096 == 0, apart);
            // SAFETY: each rank has a word of its own there, and reads after a barrier.
            unsafe {
                first.base.cast::<usize>().add(job.rank()).write_volatile(job.rank() + 5);
                job.world().barrier(ctx)?;
                assert_eq!(first.base.cast::<[usize; 3]>().read_volatile(), [5, 6, 7]);
            }
            window.free(ctx.into())?;
        }
        Ok(())
    });
}

#[test]
fn windows_on_reordered_subsets_are_made_at_once() {
    everywhere(3, |job, _, _| {
        let member_of =
            [[2, 0], [0, 1], [1, 2]].into_iter().filter(|pair| pair.contains(&job.rank()));
        std::thread::scope(|scope| {
            for pair in member_of {
                scope.spawn(move || {
                    let group = Group::new(job.engine(), &pair, 0).unwrap();
                    let (mut window, other) =
                        (Window::allocate(Via::Bound, &group, 1).unwrap(), 1 - group.rank());
                    window.fence(Via::Bound, |epoch| epoch.put(other, 0, &[job.rank()])).unwrap();
                    assert_eq!(window.exclusive(Via::Bound, |own| own[0]).unwrap(), pair[other]);
                    window.free(Via::Bound).unwrap();
                });
            }
        });
        Ok(())
    });
}

#[test]
fn a_creation_that_fails_on_one_rank_fails_on_all() {
    everywhere(3, |job, ctx, _| {
        let hints = Hints::new(job.engine());
        let len = if job.rank() == 1 { 1 << 55 } else { 8 };
        for memory in [Memory::Allocate(len), Memory::Shared(len)] {
            let error = Window::<u8>::new(&mut *ctx, job.world(), memory, &hints).unwrap_err();
            assert!(error.to_string().contains("could not allocate"), "{error}");
        }
        let memory = if job.rank() == 2 { Memory::Dynamic } else { Memory::Allocate(1) };
        assert_fails!(
            Window::<u8>::new(&mut *ctx, job.world(), memory, &hints),
            Error::CreationFailed { rank: 2, .. }
        );
        let created = Window::new(&mut *ctx, job.world(), Memory::Create(vec![4u8, 2]), &hints)?;
        assert_eq!(created.free(ctx)?, [4, 2]);
        Ok(())
    });
}

#[test]
fn memory_comes_from_the_directory_that_the_config_names() {
    // Not the build's folder, which the Soft-RoCE guest sees read-only.
    let folder = std::env::temp_dir().canonicalize().unwrap().display().to_string();
    Launch::new(2).config(&format!("window_dir=\"{folder}\"; no_locks=on")).run(|job, ctx, _| {
        for flavor in [Flavor::Allocate, Flavor::Shared] {
            let it = Fixture::<usize>::new(job, ctx, flavor, 1, "").unwrap();
            assert_eq!(it.window.hints().get("no_locks").unwrap(), "on");
            it.window
                .fence(&mut *ctx, |epoch| epoch.accumulate(1 - job.rank(), 0, &[9], Op::Sum))
                .unwrap();
            assert_eq!(it.settled(job, ctx).unwrap(), [9]);
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            let mut ours = maps.lines().filter(|line| line.contains(&format!(" {folder}/")));
            assert!(ours.any(|line| line.ends_with("(deleted)")), "{maps}");
        }
        let error = Fixture::<u8>::new(job, ctx, Flavor::Allocate, 1, "window_dir=/no/such/folder")
            .err()
            .unwrap();
        assert!(error.to_string().contains("/no/such/folder"), "{error}");
    });
}

#[test]
fn a_window_at_a_null_base_takes_addresses() {
    everywhere(2, |job, ctx, _| {
        const LEN: usize = 40_000;
        let (mut memory, word) = (vec![0u64; 2 * LEN], Datatype::of::<u64>());
        let address = memory.as_mut_ptr().expose_provenance();
        let addresses = job.world().allgather(ctx, &address.to_ne_bytes())?;
        // SAFETY: only the vector is accessed, and it outlives the window.
        let part = unsafe { Part::create(std::ptr::null_mut(), isize::MAX as usize, 1) };
        let window = RawWindow::new(ctx.into(), job.world(), part, &Hints::new(job.engine()))?;
        let ones = vec![1u64; LEN];
        window.lock_all(Via::Bound, Assertions::empty())?;
        for (rank, count) in [(0, 1), (1, 1), (0, LEN), (1, LEN)] {
            let start = usize::from_ne_bytes(addresses[rank][..].try_into().unwrap());
            let place = Place::new(rank, start + 8 * LEN * job.rank(), count, word);
            let mut got = vec![0u64; count];
            let source = Items::new(ones.as_ptr().cast(), count, word);
            let result = Items::new(got.as_mut_ptr().cast(), count, word);
            // SAFETY: no buffer is used before the flush that follows its operation.
            unsafe {
                window.put(Via::Bound, source, place, None)?;
                window.flush(Via::Bound, Some(rank))?;
                window.accumulate(Via::Bound, Op::Sum, source, None, place, None)?;
                window.flush(Via::Bound, Some(rank))?;
                window.get(Via::Bound, result, place, None)?;
                window.flush(Via::Bound, Some(rank))?;
            }
            assert!(got.iter().all(|&word| word == 2));
        }
        window.unlock_all(Via::Bound).and(window.free(ctx.into()))?;
        drop(window);
        assert!(memory.iter().all(|&word| word == 2));
        Ok(())
    });
}

#[test]
fn a_shared_query_gives_the_parts_that_can_be_loaded_and_stored() {
    Launch::new(2).run(|job, ctx, set| {
        let (mut own, hints) = ([0u8; 8], Hints::new(job.engine()));
        // SAFETY: the array outlives the window, and is not touched.
        let created = unsafe { Part::create(own.as_mut_ptr(), 8, 1) };
        for (part, is_mapped) in [(Part::allocate(8, 1), set.maps()), (created, false)] {
            let window = RawWindow::new(ctx.into(), job.world(), part, &hints).unwrap();
            let query = |rank| window.shared_query(rank).unwrap();
            let (mine, theirs) = (query(Some(job.rank())), query(Some(1 - job.rank())));
            assert_eq!((mine.size, theirs.size), (8, if is_mapped { 8 } else { 0 }));
            assert_eq!(query(None).base, query(Some(if is_mapped { 0 } else { job.rank() })).base);
            // SAFETY: each rank stores to its own part, and loads after a barrier.
            unsafe {
                mine.base.write_volatile(job.rank() as u8 + 5);
                job.world().barrier(ctx).unwrap();
                assert!(!is_mapped || theirs.base.read_volatile() == 6 - job.rank() as u8);
            }
            window.free(ctx.into()).unwrap();
        }
        let window = RawWindow::new(ctx.into(), job.world(), Part::dynamic(), &hints).unwrap();
        assert_fails!(window.shared_query(None), Error::WrongFlavor { .. });
        window.free(ctx.into()).unwrap();
    });
}
