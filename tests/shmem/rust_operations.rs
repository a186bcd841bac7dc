//! The Rust API: memory, data movement and locks.

use crate::common::{Launch, Traffic, pattern};
use crate::{on_every_set, resident_bytes};
use ferry::{Counter, Job};
use ferry_shmem::{AtomicOp, Error, Shmem, Signal};

#[test]
fn puts_and_gets_of_every_size_take_the_right_way() {
    on_every_set(2, |shmem, set| {
        let (peer, mut context) = (1 - shmem.pe(), shmem.context().unwrap());
        let array = shmem.allocate::<u8>(1 << 20).unwrap();
        let traffic = Traffic::from_now(shmem.engine());
        for len in [0, 1, 4, 8, 100, 16 << 10, (16 << 10) + 1, (1 << 20) - 3] {
            context.put(&array, 3, &pattern(len + peer, len), peer).unwrap();
            context.barrier().unwrap();
            let (mut ours, mut theirs) = (vec![0; len], vec![0; len]);
            array.read(3, &mut ours).unwrap();
            context.get(&array, 3, &mut theirs, peer).unwrap();
            assert!(ours == pattern(len + shmem.pe(), len) && theirs == pattern(len + peer, len));
            context.barrier().unwrap();
        }
        // Loads and stores go by no lane.
        let is_mapped = !set.has("tcp");
        assert_eq!(array.as_ptr(peer).is_some(), is_mapped);
        assert_eq!(shmem.shared().size(), if is_mapped { 2 } else { 1 });
        traffic.assert_on(if is_mapped { &[] } else { &["tcp"] }, Counter::Puts);
    });
}

#[test]
fn strides_skip_elements() {
    on_every_set(2, |shmem, _| {
        let (peer, mut context) = (1 - shmem.pe(), shmem.context().unwrap());
        let (array, mut all, mut some) = (shmem.allocate::<u16>(8).unwrap(), [9; 8], [9; 2]);
        context.put_strided(&array, 1, 3, &[1, 2, 3], peer).unwrap();
        context.barrier().unwrap();
        array.read(0, &mut all).unwrap();
        context.get_strided(&array, 1, 6, &mut some, peer).unwrap();
        assert_eq!((all, some), ([0, 1, 0, 0, 2, 0, 0, 3], [1, 3]));
    });
}

#[test]
fn threads_on_private_contexts_lose_no_update() {
    on_every_set(3, |shmem, _| {
        let (counts, guarded) = (shmem.allocate::<u64>(3).unwrap(), shmem.allocate(1).unwrap());
        let lock = shmem.new_lock().unwrap();
        let work = || {
            let mut context = shmem.context().unwrap();
            for _ in 0..30 {
                context.atomic(&counts, 0, AtomicOp::Add, 1, 0).unwrap();
                let mut seen = context.fetch_atomic(&counts, 1, AtomicOp::Load, 0, 0).unwrap();
                loop {
                    match context.compare_swap(&counts, 1, seen, seen + 1, 0).unwrap() {
                        old if old == seen => break,
                        old => seen = old,
                    }
                }
                let increment = lock.with(&mut context, |context| {
                    let mut value = [0u32];
                    context.get(&guarded, 0, &mut value, 0)?;
                    context.put(&guarded, 0, &[value[0] + 1], 0)
                });
                increment.unwrap();
            }
        };
        std::thread::scope(|threads| drop([threads.spawn(work), threads.spawn(work)]));
        shmem.world().sync().unwrap();
        if shmem.pe() == 0 {
            let totals =
                (counts.load(0).unwrap(), counts.load(1).unwrap(), guarded.load(0).unwrap());
            assert_eq!(totals, (180, 180, 180));
        }
    });
}

#[test]
fn a_held_lock_is_refused_and_a_panic_frees_it() {
    on_every_set(2, |shmem, _| {
        let (lock, mut context) = (shmem.new_lock().unwrap(), shmem.context().unwrap());
        let world = shmem.world();
        if shmem.pe() == 0 {
            let hold = std::panic::AssertUnwindSafe(|| {
                lock.with::<()>(&mut context, |_| {
                    world.sync().and(world.sync()).unwrap();
                    panic!("on purpose")
                })
            });
            assert!(std::panic::catch_unwind(hold).is_err());
        } else {
            world.sync().unwrap();
            assert_eq!(lock.try_with(&mut context, |_| Ok(1)).unwrap(), None);
            world.sync().unwrap();
            assert_eq!(lock.with(&mut context, |_| Ok(2)).unwrap(), 2);
            assert_eq!(lock.try_with(&mut context, |_| Ok(3)).unwrap(), Some(3));
        }
        world.sync().unwrap();
    });
}

#[test]
fn whoever_sees_a_signal_sees_the_data() {
    const LEN: usize = 200_000;
    on_every_set(2, |shmem, _| {
        let (data, flag) = (shmem.allocate::<u8>(LEN).unwrap(), shmem.allocate(1).unwrap());
        let (mut context, mut seen) = (shmem.context().unwrap(), vec![0; LEN]);
        for round in 1..=20 {
            if shmem.pe() == 0 {
                let signal = Signal::add(&flag, 0, 1);
                context.put_signal(&data, 0, &[round as u8; LEN], signal, 1).unwrap();
            }
            assert_eq!(flag.wait_until(0, |value| value >= round).unwrap(), round);
            if shmem.pe() == 1 {
                data.read(0, &mut seen).unwrap();
                assert!(seen == [round as u8; LEN]);
                // Nothing progresses this context afterwards.
                context.put(&flag, 0, &[round], 0).unwrap();
            }
        }
    });
}

#[test]
fn a_long_run_of_non_blocking_calls_keeps_memory_bounded() {
    on_every_set(2, |shmem, _| {
        let (peer, mut context) = (1 - shmem.pe(), shmem.context().unwrap());
        let (data, count) = (shmem.allocate::<u8>(1024).unwrap(), shmem.allocate(1).unwrap());
        let (mut back, mut old, before) = ([0; 1024], 0u32, resident_bytes());
        let run = context.nonblocking(|operations| {
            for _ in 0..100_000 {
                operations.put(&data, 0, &[7; 1024], peer)?;
                operations.atomic(&count, 0, AtomicOp::Add, 1, peer)?;
            }
            let grown = resident_bytes().saturating_sub(before);
            operations.fence()?;
            operations.get(&data, 0, &mut back, peer)?;
            operations.fetch_atomic(&count, 0, AtomicOp::Swap, 0, &mut old, peer)?;
            Ok(grown)
        });
        let grown = run.unwrap();
        assert!(grown < 48 << 20, "100 MB of puts took {grown} bytes");
        assert_eq!((back, old), ([7; 1024], 100_000));
    });
}

#[test]
fn a_large_heap_costs_only_the_pages_that_are_touched() {
    const LEN: usize = 2 << 30;
    Launch::new(2).run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let shmem = Shmem::with_job(job, LEN).unwrap();
        let (array, mut context) = (shmem.allocate::<u8>(LEN).unwrap(), shmem.context().unwrap());
        context.put(&array, LEN - 1, &[5], 1 - shmem.pe()).unwrap();
        context.barrier().unwrap();
        assert_eq!((array.load(0).unwrap(), array.load(LEN - 1).unwrap()), (0, 5));
        assert!(resident_bytes() < 200 << 20);
        // A file that is written but not read through its mapping is not resident.
        for file in std::fs::read_dir("/proc/self/fd").unwrap() {
            let blocks = file
                .unwrap()
                .path()
                .metadata()
                .map(|it| std::os::unix::fs::MetadataExt::blocks(&it));
            assert!(blocks.unwrap_or(0) * 512 < 200 << 20);
        }
        assert!(matches!(shmem.allocate::<u8>(1), Err(Error::HeapFull { .. })));
        drop((array, context));
        shmem.finalize().unwrap();
    });
}

#[test]
fn bad_arguments_are_errors_and_change_nothing() {
    on_every_set(2, |shmem, _| {
        let (array, mut context) = (shmem.allocate::<u32>(4).unwrap(), shmem.context().unwrap());
        let is_outside = |outcome| matches!(outcome, Err(Error::OutOfBounds { .. }));
        assert!(is_outside(context.put(&array, 3, &[1, 2], 0)));
        assert!(is_outside(context.put(&array, usize::MAX, &[1, 2], 0)));
        assert!(is_outside(context.put_strided(&array, 0, 2, &[1, 2, 3], 0)));
        assert!(is_outside(context.put_strided(&array, 0, usize::MAX, &[1, 2], 0)));
        assert!(is_outside(context.atomic(&array, 4, AtomicOp::Add, 1, 0)));
        assert!(is_outside(array.write(4, &[1])));
        let error = context.put(&array, 0, &[1], 2).unwrap_err();
        assert_eq!(error.to_string(), "there is no PE 2; there are 2, numbered from 0");

        let error = shmem.allocate::<u8>(100 + shmem.pe()).unwrap_err().to_string();
        assert!(error.contains("one PE asks for 100 bytes and another for 101"), "{error}");
        assert!(matches!(shmem.allocate::<u64>(usize::MAX), Err(Error::HeapFull { .. })));
        context.barrier().unwrap();
        assert!((0..4).all(|index| array.load(index).unwrap() == 0));

        // A block that is used again comes zeroed.
        let place = array.as_ptr(shmem.pe());
        array.write(0, &[9; 4]).unwrap();
        drop(array);
        let again = shmem.allocate::<u32>(4).unwrap();
        assert_eq!((again.as_ptr(shmem.pe()), again.load(3).unwrap()), (place, 0));
    });
}

#[test]
fn every_wait_ends_once_a_peer_is_lost() {
    let outputs = Launch::new(2).on(&["self,posix", "self,tcp"]).keep_going().fails(|set| {
        let shmem = Shmem::init(&set.config).unwrap();
        let flag = shmem.allocate::<u32>(1).unwrap();
        if shmem.pe() == 1 {
            // Once PE 0 needs nothing more of this one.
            flag.wait_until(0, |value| value == 1).unwrap();
            std::process::exit(3);
        }
        // Its target may be gone before it acknowledges.
        let _ = shmem.context().unwrap().put(&flag, 0, &[1], 1);
        let is_lost = |error| {
            assert!(
                matches!(error, Error::Engine(ferry::Error::PeerLost { rank: 1, .. })),
                "{error}"
            );
        };
        for _ in 0..2 {
            is_lost(shmem.world().sync().unwrap_err());
            is_lost(flag.wait_until(0, |value| value == 1).unwrap_err());
        }
        drop(flag);
        is_lost(shmem.finalize().unwrap_err());
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0], "{output}"));
}
