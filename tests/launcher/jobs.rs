//! A whole job, engine and all, under each launcher and with the bootstrap that its config names.

use ferry::{AtomicOp, Counter, Job, RemoteKey};
use zerocopy::FromZeros;

use crate::back_ends::Launcher;
use crate::harness::FERRY;
use crate::ranks::{ISOLATED, as_rank, assert_passes, can_run, ranks_of};

fn count_the_ranks(config: &str, size: usize) {
    let job = Job::init(config).unwrap();
    let (mut ctx, counter) = (job.context().unwrap(), job.engine().allocate(8).unwrap());
    let mut key = [if job.rank() == 0 { counter.key() } else { RemoteKey::new_zeroed() }];
    job.world().broadcast(&mut ctx, 0, &mut key).unwrap();
    let remote = job.engine().remote(key[0]).unwrap();
    ctx.fetch_atomic(&remote, 0, AtomicOp::Add, 1u64).unwrap();
    job.world().barrier(&mut ctx).unwrap();
    assert_eq!(ctx.fetch_atomic(&remote, 0, AtomicOp::Load, 0u64).unwrap(), size as u64);
    let lane = ctx.stats().into_iter().find(|lane| lane.get(Counter::Atomics) == 2).unwrap();
    assert_eq!(lane.transport(), if job.rank() == 0 { "self" } else { "sysv" });
    job.finalize(ctx).unwrap();
}

#[test]
fn a_job_runs_under_every_launcher() {
    as_rank(|| count_the_ranks("", 3));
    Launcher::available().for_each(|launcher| assert_passes(launcher.ranks(3), 3));
}

#[test]
fn the_config_overrides_the_launcher() {
    as_rank(|| {
        count_the_ranks("bootstrap=single", 1);
        count_the_ranks("bootstrap=pmi1", 2);
        count_the_ranks("bootstrap_address=127.0.0.1:7000", 2);
        let failure = |config| Job::init(config).unwrap_err().to_string();
        assert!(failure("bootstrap=rendezvous").contains("FERRY_RENDEZVOUS"));
        assert!(failure("bootstrap_address=nowhere").contains("host:port"));
        if std::env::var("FERRY_RANK").unwrap() == "0" {
            let alone = failure("bootstrap_address=127.0.0.1:7001; bootstrap_timeout=1");
            assert!(alone.contains("rank 1"), "{alone}");
        }
    });
    let name = r#"FERRY_RANK=$PMI_RANK FERRY_SIZE=2 FERRY_SECRET=sesame exec "$@""#;
    let launcher = [FERRY, "run", "--keep-going", "-n", "2", "sh", "-c", name, "sh"];
    if can_run("sh") {
        let mut ranks = ranks_of(&[ISOLATED, &launcher].concat());
        ranks.env_remove("FERRY_CONFIG");
        assert_passes(ranks, 2);
    }
}
