//! Telling a peer that has closed its engine from one that has died, and naming each as its host does.

use super::{assert_lost, die};
use crate::common::{Launch, Traffic};
use ferry::{Config, Counter, Engine, EngineOptions, Job};

#[test]
fn only_a_peer_that_closes_has_left_in_order() {
    let outputs = Launch::new(3).on(&["self,sysv", "self,tcp"]).keep_going().fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let mut ctx = job.context().unwrap();
        if job.rank() > 0 {
            ctx.send(0, 0, &[], &[]).unwrap();
            // Rank 1 may have left by then.
            std::iter::repeat_with(|| ctx.recv(0)).find(Result::is_ok);
            return if job.rank() == 2 {
                die()
            };
        }
        let (engine, traffic) = (job.engine(), Traffic::from_now(job.engine()));
        (0..2).for_each(|_| drop(ctx.recv(0).unwrap()));
        for rank in [1, 2] {
            assert!(!engine.left_in_order(rank).unwrap());
            ctx.send(rank, 0, &[], &[]).unwrap();
            assert_lost(ctx.wait_for(&[rank], || false), rank);
        }
        traffic.assert_on(&[set.lane()], Counter::Messages);
        assert_eq!([1, 2].map(|rank| engine.left_in_order(rank).unwrap()), [true, false]);
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0, 1], "{output}"));
}

#[test]
fn peers_of_one_job_keep_their_ranks_in_whatever_order_they_come() {
    Launch::new(1).on(&["self,sysv"]).run_bare(|set| {
        let open = |job, rank| {
            let options = EngineOptions::new(Config::parse(&set.config).unwrap());
            Engine::open(options.rank_in_job(job, rank, 8))
        };
        let [five, seven, stranger] = [(1, 5), (1, 7), (2, 3)].map(|it| open(it.0, it.1).unwrap());
        assert_eq!((five.rank(), five.add_peer(stranger.address()).unwrap()), (5, 8));
        assert!(five.check_peer(7).unwrap_err().to_string().contains("no peer yet"));
        assert_eq!(seven.add_peer(five.address()).unwrap(), 5);
        seven.context().unwrap().send(5, 0, &[], &[]).unwrap();
        assert_eq!(five.context().unwrap().recv(0).unwrap().source().rank(), 7);
        assert!(open(1, 8).is_err());
    });
}
