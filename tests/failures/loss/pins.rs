//! A region is dropped while a peer is in the middle of a kernel copy with it.

use super::{assert_lost, die, pids, survive, wait_until_stopped};
use crate::common::{Launch, Traffic, let_time_pass, word_of};
use ferry::zerocopy::{FromBytes, IntoBytes};
use ferry::{Config, Context, Counter, Engine, EngineOptions, Error, Remote, RemoteKey, Spread};
use nix::sys::signal::{Signal, kill};
use std::time::Duration;

const LEN: usize = 16 << 20;

fn with_cma(ranks: usize) -> Launch {
    Launch::new(ranks).on(&["self,sysv,cma"]).config("cma_threshold=1").keep_going()
}

/// Fills the region with ones again and again, so it is nearly always inside a copy.
fn write_until_refused(ctx: &mut Context, to: &Remote) -> Error {
    let (ones, traffic) = (vec![1; LEN], Traffic::from_now(ctx.engine()));
    ctx.put(to, 0, &ones[..1]).unwrap();
    traffic.assert_on(&["cma"], Counter::Puts);
    std::iter::repeat_with(|| ctx.put(to, 0, &ones)).find_map(Result::err).unwrap()
}

#[test]
fn a_stopped_writer_is_waited_for_although_another_neighbour_has_died() {
    survive(with_cma(3), &[0, 1], |job, ctx, _| {
        let (pids, mut memory) = (pids(job, ctx), vec![0u8; LEN]);
        // SAFETY: the vector is left alone until the region is dropped.
        let region = unsafe { job.engine().register(memory.as_mut_ptr(), LEN) }.unwrap();
        let keys = job.world().allgather(ctx, region.key().as_bytes()).unwrap();
        job.world().gather(ctx, 2, &[]).unwrap();
        if job.rank() == 2 {
            die();
        }
        assert_lost(ctx.wait_until(|| false), 2);
        if job.rank() == 1 {
            let remote = job.engine().remote(RemoteKey::read_from_bytes(&keys[0]).unwrap());
            assert!(matches!(write_until_refused(ctx, &remote.unwrap()), Error::Stale { rank: 0 }));
            return ctx.send(0, 0, &[], &[]).unwrap();
        }
        ctx.wait_until(|| word_of(&region, LEN - 8) != 0).unwrap();
        kill(pids[1], Signal::SIGSTOP).unwrap();
        wait_until_stopped(ctx, pids[1]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // Longer than any copy of a process that runs.
                let_time_pass(Duration::from_millis(1500));
                kill(pids[1], Signal::SIGCONT).unwrap();
            });
            drop(region);
            memory.fill(9);
        });
        ctx.recv(0).unwrap();
        assert_eq!(memory.iter().filter(|&&byte| byte != 9).count(), 0);
    });
}

#[test]
fn a_writer_that_never_became_a_peer_is_not_waited_for_once_it_is_killed() {
    survive(with_cma(2), &[0], |job, ctx, set| {
        // A second engine, which rank 1's never greets.
        let options = EngineOptions::new(Config::parse(&set.config).unwrap());
        let (engine, pids) =
            (Engine::open(options.spread(Spread::OneHost)).unwrap(), pids(job, ctx));
        let region = engine.expose(vec![0u8; LEN]).unwrap();
        let mine = [region.key().as_bytes(), engine.address()].concat();
        let all = job.world().allgather(ctx, &mine).unwrap();
        if job.rank() == 1 {
            let (key, address) = RemoteKey::read_from_prefix(&all[0]).unwrap();
            let remote = engine.add_peer(address).and_then(|_| engine.remote(key)).unwrap();
            panic!("{}", write_until_refused(&mut engine.context().unwrap(), &remote));
        }
        ctx.wait_until(|| word_of(&region, LEN - 8) != 0).unwrap();
        kill(pids[1], Signal::SIGKILL).unwrap();
        assert_eq!(engine.size(), 1);
        drop(region);
        assert_eq!(word_of(&engine.expose(vec![5u64]).unwrap(), 0), 5);
    });
}
