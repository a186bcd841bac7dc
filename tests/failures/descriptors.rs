//! Programs that need every descriptor and mapping for themselves.

use crate::common::{Launch, Memory, Traffic, pattern, scaled};
use crate::surroundings::{by_default, descriptors};
use ferry::window::{Hints, Lock, Memory as Part, Window};
use ferry::{Counter, Error, Job, Port};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use std::fs::File;

fn mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

#[test]
fn ten_thousand_windows_on_eight_ranks_take_no_descriptors_and_few_mappings() {
    by_default(8).run_bare(|_| {
        setrlimit(RLIMIT_NOFILE, 1024, 1024).unwrap();
        let job = Job::init("").unwrap();
        let (mut ctx, hints) = (job.context().unwrap(), Hints::new(job.engine()));
        let (next, before) = ((job.rank() + 1) % job.size(), (descriptors().len(), mappings()));
        let traffic = Traffic::from_now(job.engine());
        let windows = Vec::from_iter((0..scaled(10_000)).map(|number| {
            let part = match number % 3 {
                0 => Part::Allocate(1),
                1 => Part::Shared(1),
                _ => Part::Create(vec![0]),
            };
            let window = Window::new(&mut ctx, job.world(), part, &hints).unwrap();
            window.lock(&mut ctx, next, Lock::Exclusive, |it| it.put(next, 0, &[number])).unwrap();
            window
        }));
        job.world().barrier(&mut ctx).unwrap();
        for (number, window) in windows.iter().enumerate() {
            let mut own = [0];
            window.read(0, &mut own).unwrap();
            assert_eq!(own, [number]);
        }
        let after = (descriptors().len(), mappings());
        assert!(after.0 <= before.0 + 1 && after.1 < before.1 + 300, "{before:?} {after:?}");
        assert!(traffic.by_lane(Counter::Puts).iter().any(|lane| lane.0 == "sysv"));
        job.finalize(ctx).unwrap();
    });
}

#[test]
fn a_program_without_descriptors_still_sends_and_serves() {
    Launch::new(2).on(&["self,sysv", "self,posix", "self,tcp"]).run(|job, ctx, set| {
        let (other, data) = (1 - job.rank(), pattern(1, 3000));
        let (region, remotes) = Memory::Callers.share(job, ctx, data.len());
        region.write(0, &data).unwrap();
        ctx.send(other, 0, &[], &[]).and_then(|()| ctx.recv(0)).unwrap();
        setrlimit(RLIMIT_NOFILE, 128, 128).unwrap();
        let files = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
        job.world().barrier(ctx).unwrap();

        // On tcp a new context needs a port.
        let mut fresh = set.maps().then(|| job.context().unwrap());
        let (traffic, mut got) = (Traffic::from_now(job.engine()), vec![0; data.len()]);
        for ctx in fresh.iter_mut().chain([&mut *ctx]) {
            ctx.get(&remotes[other], 0, &mut got).unwrap();
            ctx.send(Port::new(other, ctx.id()), 0, &[], &data).unwrap();
            assert!(got == data && ctx.recv(0).unwrap().payload() == data);
        }
        traffic.assert_on(&[set.lane()], Counter::Bytes);
        job.world().barrier(ctx).unwrap();
        drop(files);
    });
}

#[test]
fn a_reply_that_cannot_be_sent_ends_the_wait_for_it() {
    let outputs = Launch::new(2).on(&["self,posix"]).config("peer_timeout=inf").run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        let mut ctx = job.context().unwrap();
        let (_region, remotes) = Memory::Callers.share(&job, &mut ctx, 3000);
        ctx.send(1 - job.rank(), 0, &[], &[]).and_then(|()| ctx.recv(0)).unwrap();
        if job.rank() == 1 {
            // Not even the engine's reserve is of use then.
            setrlimit(RLIMIT_NOFILE, 0, getrlimit(RLIMIT_NOFILE).unwrap().1).unwrap();
            let ended = ctx.send(0, 0, &[], &[]).and_then(|()| ctx.wait_until(|| false));
            return assert!(matches!(ended, Err(Error::PeerLost { rank: 0, .. })), "{ended:?}");
        }
        ctx.recv(0).unwrap();
        let ended = ctx.get(&remotes[1], 0, &mut [0; 3000]);
        assert!(matches!(ended, Err(Error::PeerLost { rank: 1, .. })), "{ended:?}");
    });
    for output in outputs {
        output.assert_says("rank 0 cannot be answered");
        output.assert_says("ulimit -n");
    }
}

#[test]
fn the_limit_on_mappings_is_named() {
    by_default(1).run_bare(|_| {
        let most = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
        if most.trim().parse::<u64>().unwrap() > 1 << 20 {
            return crate::common::skip("vm.max_map_count is out of reach");
        }
        let job = Job::init("").unwrap();
        // Shared mappings never merge.
        let mut pages = Vec::with_capacity(1 << 20);
        let file = File::open(std::env::current_exe().unwrap()).unwrap();
        let map = || memmap2::MmapOptions::new().len(1).map_raw_read_only(&file).ok();
        pages.extend(std::iter::from_fn(map));
        let refused = job.engine().allocate(64 << 20);
        drop(pages);
        let error = refused.unwrap_err().to_string();
        assert!(error.contains("vm.max_map_count"), "{error}");
    });
}
