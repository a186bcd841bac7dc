//! Ports, and streams whose receivers do not read.

use super::{isolated, open, sockets};
use crate::common::{Memory, Traffic, bytes_of, eventually, let_time_pass, pattern, word_of};
use crate::surroundings::{descriptors, listening, work_on};
use ferry::{Completion, Counter, Port, Posted};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::Duration;

#[test]
fn an_engine_takes_one_port_of_the_range_and_a_bad_or_full_range_is_named() {
    let Some(launch) = isolated(1) else { return };
    launch.run_bare(|set| {
        let open_in = |range: &str| {
            // SAFETY: no other thread reads the environment.
            unsafe { std::env::set_var("UCX_TCP_PORT_RANGE", range) };
            open(&set.config)
        };
        // The second round finds the ports with connections of the first that linger.
        for _ in 0..2 {
            let [first, second] = [(); 2].map(|()| open_in("5000-5001").unwrap());
            let rank = first.add_peer(second.address()).unwrap();
            for id in 0..4 {
                first.context_at(id).unwrap().send(Port::new(rank, id), 0, &[], &[]).unwrap();
            }
            assert_eq!(Vec::from_iter(listening().iter().map(|it| it.port())), [5000, 5001]);
            for (range, cure) in
                [("5000-5001", "widen UCX_TCP_PORT_RANGE"), ("50oo", "give a port")]
            {
                let error = open_in(range).err().unwrap().to_string();
                assert!(error.contains(cure), "{error}");
            }
        }
    });
}

#[test]
fn a_thousand_pairs_that_dial_each_other_at_once_get_one_stream_each() {
    const CONTEXTS: usize = 32;
    let Some(launch) = isolated(2) else { return };
    launch.run(|job, first, _| {
        let most = getrlimit(RLIMIT_NOFILE).unwrap().1;
        setrlimit(RLIMIT_NOFILE, most, most).unwrap();
        let mut contexts =
            Vec::from_iter((1..=CONTEXTS).map(|id| job.engine().context_at(id).unwrap()));
        job.world().barrier(first).unwrap();
        let (before, other, traffic) = (sockets(), 1 - job.rank(), Traffic::from_now(job.engine()));
        for ctx in &mut contexts {
            (1..=CONTEXTS).for_each(|id| {
                assert_ne!(ctx.post(Port::new(other, id), 0, &[], &[]).unwrap(), Posted::Busy)
            });
        }
        let mut sources = std::collections::HashSet::new();
        let mut receive = || {
            for ctx in &mut contexts {
                ctx.progress().unwrap();
                while let Some(message) = ctx.try_recv(0).unwrap() {
                    assert!(sources.insert((ctx.id(), message.source())));
                }
            }
            sources.len() == CONTEXTS * CONTEXTS
        };
        eventually("every message", &mut receive);
        first.send(other, 1, &[], &[]).unwrap();
        eventually("the peer to have its own", || {
            receive() && first.progress().is_ok() && first.try_recv(1).unwrap().is_some()
        });
        traffic.assert_on(&["tcp"], Counter::Messages);
        // Each context also has one to the other's service context, and the first ones have theirs.
        eventually("one stream for each pair", || {
            sockets() <= before + CONTEXTS * (CONTEXTS + 2) + 2
        });
        job.world().barrier(first).unwrap();
    });
}

#[test]
fn a_stopped_receiver_holds_up_only_its_own_traffic() {
    const LEN: usize = 6 << 20;
    let Some(launch) = isolated(3) else { return };
    launch.run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, LEN);
        let pids = job.world().allgather(ctx, &std::process::id().to_ne_bytes()).unwrap();
        let (stopped, data) =
            (Pid::from_raw(i32::from_ne_bytes(pids[1][..].try_into().unwrap())), pattern(1, LEN));
        if job.rank() == 0 {
            let (traffic, done) = (Traffic::from_now(job.engine()), Completion::new());
            ctx.send(1, 0, &[], &[]).unwrap();
            kill(stopped, Signal::SIGSTOP).unwrap();
            // More than a socket takes, on each of two streams.
            ctx.message(1, 0).count(ferry::Stage::Local, &done).send_owned(data.repeat(8)).unwrap();
            // SAFETY: the data outlives the flush.
            unsafe { ctx.start_put(&remotes[1], 0, data.as_ptr(), LEN, Some(&done)) }.unwrap();
            let mut back = vec![0; LEN];
            ctx.put(&remotes[2], 0, &data)
                .and_then(|()| ctx.get(&remotes[2], 0, &mut back))
                .unwrap();
            ctx.send(2, 0, &[], &data).unwrap();
            assert!(back == data && !done.is_done());
            kill(stopped, Signal::SIGCONT).unwrap();
            ctx.wait(&done).and_then(|()| ctx.flush_all()).unwrap();
            traffic.assert_on(&["tcp"], Counter::Zcopy);
        } else if job.rank() == 1 {
            assert!(ctx.recv(0).and_then(|_| ctx.recv(0)).unwrap().payload() == data.repeat(8));
        } else {
            assert!(ctx.recv(0).unwrap().payload() == data);
        }
        job.world().barrier(ctx).unwrap();
        assert!(job.rank() == 0 || bytes_of(&region, 0, LEN) == data);
    });
}

#[test]
fn a_frame_that_a_full_socket_took_in_part_arrives_though_its_sender_never_comes_back() {
    let Some(launch) = isolated(2) else { return };
    launch.config("send_window=1g").run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        let (mut side, data) = (job.context().unwrap(), pattern(1, 4001));
        if job.rank() == 0 {
            let send = |side: &mut ferry::Context| {
                let write = |frame: &mut [u8]| frame.copy_from_slice(&data);
                side.send_frame(Port::new(1, 1), 0, data.len(), None, write).unwrap()
                    == Posted::Done
            };
            eventually("the first frame to leave", || side.progress().is_ok() && send(&mut side));
            ctx.recv(0).unwrap();
            let count = (0..).take_while(|_| send(&mut side)).count();
            ctx.send(1, 0, &count.to_ne_bytes(), &[]).unwrap();
            eventually("all frames to have arrived", || word_of(&region, 0) == 1);
        } else {
            let mut receive = |mut count: usize| {
                while count > 0 {
                    side.poll_frames(|_, frame| count -= usize::from(frame.bytes() == data))
                        .unwrap();
                }
            };
            receive(1);
            let count = ctx.send(0, 0, &[], &[]).and_then(|()| ctx.recv(0)).unwrap();
            receive(usize::from_ne_bytes(count.header().try_into().unwrap()));
            ctx.put(&remotes[0], 0, &1u64.to_ne_bytes()).and_then(|()| ctx.flush(0)).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_region_that_is_dropped_in_the_middle_of_a_put_is_written_no_further() {
    const LEN: usize = 4 << 20;
    let Some(launch) = isolated(1) else { return };
    launch.config("progress_thread=off").run_bare(|set| {
        let [origin, target] = [(); 2].map(|()| open(&set.config).unwrap());
        let (memory, data) = (origin.expose(vec![0u8; LEN]).unwrap(), vec![1u8; LEN]);
        // SAFETY: the memory outlives the region, and is reached only by copies.
        let region = unsafe { target.register(memory.as_ptr(), LEN) }.unwrap();
        let rank = origin.add_peer(target.address()).unwrap();
        let (remote, done) = (origin.remote(region.key()).unwrap(), Completion::new());
        let mut contexts = [&origin, &target].map(|engine| engine.context().unwrap());
        // SAFETY: the data outlives the flush.
        unsafe { contexts[0].start_put(&remote, 0, data.as_ptr(), LEN, None) }.unwrap();
        contexts[0].start_flush(Some(rank), &done);
        let mut turn = || contexts.iter_mut().all(|ctx| ctx.progress().is_ok());
        eventually("the put to begin", || turn() && word_of(&memory, 0) != 0);
        drop(region);
        let written = bytes_of(&memory, 0, LEN);
        eventually("the flush to end", || turn() && done.is_done());
        assert!(matches!(contexts[0].wait(&done), Err(ferry::Error::Stale { .. })));
        assert!(written != data && bytes_of(&memory, 0, LEN) == written);
    });
}

#[test]
fn a_dialer_that_pauses_for_longer_than_a_stranger_may_still_connects() {
    let Some(launch) = isolated(1) else { return };
    launch.run_bare(|set| {
        let target = open(&set.config).unwrap();
        let origin = open(&format!("{}; progress_thread=off", set.config)).unwrap();
        let (rank, mut ctx) =
            (origin.add_peer(target.address()).unwrap(), origin.context().unwrap());
        let before = sockets();
        assert_eq!(ctx.post(rank, 0, &[], &[]).unwrap(), Posted::Queued);
        eventually("the target to accept", || sockets() == before + 2 || ctx.progress().is_err());
        let first = descriptors();
        let_time_pass(Duration::from_secs(4));
        ctx.send_queued();
        target.context().unwrap().recv(0).unwrap();
        let now = descriptors();
        assert!(first.iter().all(|it| now.contains(it)), "it had to dial again");
    });
}

#[test]
fn ucts_own_tcp_serves_where_it_is_named() {
    let Some(launch) = isolated(2) else { return };
    launch.on(&["self,uct_tcp"]).run(|job, ctx, _| work_on(job, ctx, "uct_tcp", "uct_tcp"));
}
