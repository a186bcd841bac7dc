//! Random one-sided operations from several threads, against a model.

use crate::common::{Launch, Memory, Random, Traffic, pattern};
use ferry::{AtomicOp, Context, Counter, Job, Remote};

/// Each thread of the job has this much of every region to itself.
const SLICE: usize = 1 << 18;
const THREADS: usize = 2;

fn walk(ctx: &mut Context, remotes: &[Remote], walker: usize) {
    let (mut random, base) = (Random::new(walker), walker * SLICE);
    let (mut models, noise) = (vec![vec![0; SLICE]; remotes.len()], pattern(walker, 2 * SLICE));
    for step in 0..600 {
        let target = random.below(remotes.len());
        let (to, model, len) = (&remotes[target], &mut models[target], random.size(17));
        // Few places, so that operations often overlap.
        let at = 8 * random.size(13);
        match random.below(4) {
            0 => {
                let (mut bytes, at) = (vec![0; len], at + random.below(8));
                ctx.get(to, base + at, &mut bytes).unwrap();
                assert!(bytes == model[at..][..len], "walker {walker}, step {step}");
            }
            1 => {
                let cell = model[at..].first_chunk_mut().unwrap();
                let old = ctx.fetch_atomic(to, base + at, AtomicOp::Xor, len as u64).unwrap();
                assert_eq!(old.to_ne_bytes(), *cell, "walker {walker}, step {step}");
                *cell = (old ^ len as u64).to_ne_bytes();
            }
            _ => {
                let (bytes, at) = (&noise[random.below(SLICE)..][..len], at + random.below(8));
                ctx.put(to, base + at, bytes).unwrap();
                model[at..][..len].copy_from_slice(bytes);
            }
        }
        if random.below(2) == 0 { ctx.fence() } else { ctx.flush(to.rank()) }.unwrap();
    }
    for (from, model) in remotes.iter().zip(models) {
        let mut bytes = vec![0; SLICE];
        ctx.get(from, base, &mut bytes).unwrap();
        assert!(bytes == model, "walker {walker}");
    }
}

fn walk_everywhere(job: &Job, ctx: &mut Context) -> Traffic {
    let shared = Memory::BOTH.map(|memory| memory.share(job, ctx, job.size() * THREADS * SLICE));
    let remotes = &[shared[0].1.clone(), shared[1].1.clone()].concat();
    let traffic = Traffic::from_now(job.engine());
    std::thread::scope(|scope| {
        for walker in job.rank() * THREADS..(job.rank() + 1) * THREADS {
            scope.spawn(move || walk(&mut job.context().unwrap(), remotes, walker));
        }
    });
    job.world().barrier(ctx).unwrap();
    traffic
}

#[test]
fn random_operations_match_a_model() {
    Launch::new(3).run(|job, ctx, set| {
        let mut lanes = vec!["self", set.lane()];
        lanes.extend(set.has("cma").then_some("cma"));
        walk_everywhere(job, ctx).assert_on(&lanes, Counter::Puts);
    });
    Launch::new(3).mixed().run(|job, ctx, set| {
        let lanes = ["self", "tcp", "posix", "cma"];
        walk_everywhere(job, ctx)
            .assert_on(&lanes[..if set.maps() { 4 } else { 2 }], Counter::Puts);
    });
}
