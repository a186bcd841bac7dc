//! Starting a job, and engines without one.

use crate::common::{Launch, Set, Traffic};
use ferry::modex::{Callback, Single};
use ferry::{Config, Counter, Engine, EngineOptions, Error, Job};
use std::sync::{Arc, Barrier, Mutex};

fn options(set: &Set) -> EngineOptions {
    EngineOptions::new(Config::parse(&set.config).unwrap())
}

fn pass_round_the_ring(job: Job, lane: &str) {
    let (mut ctx, traffic) = (job.context().unwrap(), Traffic::from_now(job.engine()));
    let next = (job.rank() + 1) % job.size();
    ctx.send(next, 0, &[next as u8], &[]).unwrap();
    assert_eq!(ctx.recv(0).unwrap().header(), [job.rank() as u8]);
    traffic.assert_on(&[lane], Counter::Messages);
    job.finalize(ctx).unwrap();
}

#[test]
fn a_job_of_one_needs_no_launcher() {
    Launch::new(1).on(&["self", "self,posix", "self,tcp"]).run_bare(|set| {
        pass_round_the_ring(Job::with_bootstrap(options(set), Single).unwrap(), "self");
    });
}

#[test]
fn threads_form_a_job_through_their_own_allgather() {
    Launch::new(1).run_bare(|set| {
        let table = Arc::new((Mutex::new(vec![Vec::new(); 3]), Barrier::new(3)));
        let be_rank = |rank: usize| {
            let table = table.clone();
            let allgather = move |mine: &[u8], all: &mut [u8]| {
                table.0.lock().unwrap()[rank] = mine.to_vec();
                table.1.wait();
                all.copy_from_slice(&table.0.lock().unwrap().concat());
                table.1.wait();
                Ok(())
            };
            let bootstrap = Callback::new(rank as u32, 3, allgather).unwrap();
            pass_round_the_ring(Job::with_bootstrap(options(set), bootstrap).unwrap(), set.lane());
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|rank| drop(scope.spawn(move || be_rank(rank))))
        });
    });
}

#[test]
fn an_engine_answers_a_peer_that_it_was_never_told_of() {
    Launch::new(1).run_bare(|set| {
        let [server, client] = [(); 2].map(|()| Engine::open(options(set)).unwrap());
        let far = client.add_peer(server.address()).unwrap();
        assert_eq!((far, client.add_peer(server.address()).unwrap()), (1, 1));
        assert!(client.add_peer(&server.address()[..20]).is_err());
        let (mut asking, mut serving) = (client.context().unwrap(), server.context().unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let source = serving.recv(0).unwrap().source();
                serving.send(source, 0, b"answer", &[]).unwrap();
            });
            asking.send(far, 0, &[], &[]).unwrap();
            assert_eq!(asking.recv(0).unwrap().header(), b"answer");
        });
        assert_eq!(server.size(), 2);
        drop(client);
        assert!(matches!(asking.wait_until(|| false), Err(Error::Closed)));
    });
}

fn refusal(config: &str) -> String {
    Job::init(config).unwrap_err().to_string()
}

#[test]
fn ranks_without_a_common_transport_are_told_what_each_has() {
    Launch::new(2).per_rank(|rank| ["self,posix", "self,sysv"][rank]).run_bare(|set| {
        let text = refusal(&set.config);
        for words in ["cannot be reached", "the peer has not selected it", "posix", "sysv"] {
            assert!(text.contains(words), "{text}");
        }
    });
}

#[test]
fn ranks_with_different_transport_settings_are_refused() {
    Launch::new(2).on(&["self,posix"]).run_bare(|set| {
        // SAFETY: the test runner's own thread only waits.
        unsafe { std::env::set_var("UCX_POSIX_FIFO_SIZE", ["64", "128"][set.rank]) };
        let text = refusal(&set.config);
        assert!(text.contains("is refused") && text.contains("FIFO_SIZE"), "{text}");
    });
}

#[test]
fn a_peer_of_another_protocol_is_refused() {
    Launch::new(1).on(&["self,posix"]).run_bare(|set| {
        let [ours, theirs] = [(); 2].map(|()| Engine::open(options(set)).unwrap());
        let mut record = ferry_modex::Record::decode(theirs.address()).unwrap();
        record.protocol += 1;
        let refused = ours.add_peer(&record.encode().unwrap());
        assert!(matches!(refused, Err(Error::Incompatible { .. })), "{refused:?}");
    });
}

#[test]
fn one_ranks_bad_config_stops_all_with_the_reason() {
    Launch::new(3).on(&["self,posix"]).run_bare(|set| {
        let text = refusal(if set.rank == 1 { "trasnports=posix" } else { &set.config });
        assert!(text.contains("trasnports"), "{text}");
        assert_eq!(text.contains("rank 1 could not start"), set.rank != 1, "{text}");
    });
}
