//! Collectives, on the world and on parts of it.

use crate::common::{Launch, Memory, Traffic, on_every_set, pattern, word_of};
use ferry::{AtomicOp, Context, Counter, Group};

fn every_collective(group: &Group, ctx: &mut Context) {
    let (me, size) = (group.rank(), group.size());
    let part = |place: usize| pattern(place, [0, 5, 70_000][place % 3]);
    let parts: Vec<_> = (0..size).map(part).collect();
    for root in 0..size {
        let mut data = if me == root { part(root) } else { vec![0; parts[root].len()] };
        group.broadcast(ctx, root, &mut data).unwrap();
        assert!(data == parts[root]);
        let gathered = group.gather(ctx, root, &parts[me]).unwrap();
        assert!(gathered.as_ref() == (me == root).then_some(&parts));
    }
    assert!(group.allgather(ctx, &parts[me]).unwrap() == parts);
    let mut sums = [1, 1u64 << me];
    group.allreduce(ctx, &mut sums, |a, b| a + b).unwrap();
    assert_eq!(sums, [size as u64, (1 << size) - 1]);

    let mut inexact = [0.1 * 7f64.powi(me as i32)];
    group.allreduce(ctx, &mut inexact, |a, b| a + b).unwrap();
    let bits = inexact[0].to_ne_bytes();
    assert!(group.allgather(ctx, &bits).unwrap().iter().all(|theirs| *theirs == bits));
    assert_eq!(group.on_this_host(), Vec::from_iter(0..size));
}

#[test]
fn groups_of_one_to_seven_agree() {
    on_every_set(7, |job, ctx, set| {
        let traffic = Traffic::from_now(job.engine());
        every_collective(job.world(), ctx);
        // Two groups at once, whose places run against the ranks.
        for cut in 1..=3 {
            let members = if job.rank() < cut { 0..cut } else { cut..7 };
            let group = Group::new(job.engine(), &Vec::from_iter(members.rev()), 0).unwrap();
            every_collective(&group, ctx);
        }
        traffic.assert_on(&[set.lane()], Counter::Messages);
    });
}

#[test]
fn a_barrier_holds_everyone_and_takes_logarithmic_steps() {
    on_every_set(5, |job, ctx, _| {
        let (region, remotes) = Memory::Allocated.share(job, ctx, 8);
        let _idle = job.context().unwrap();
        for round in 1..=10 {
            remotes.iter().for_each(|to| ctx.atomic(to, 0, AtomicOp::Add, 1u64).unwrap());
            ctx.flush_all().unwrap();
            let traffic = Traffic::from_now(job.engine());
            job.world().barrier(ctx).unwrap();
            assert!(word_of(&region, 0) >= 5 * round);
            assert_eq!(traffic.total(Counter::Messages), 3);
        }
    });
}

#[test]
fn duplicates_run_at_once_on_different_threads() {
    Launch::new(3).mixed().run(|job, _, _| {
        let groups = [job.world().duplicate(), job.world().duplicate()];
        std::thread::scope(|scope| {
            for group in &groups {
                scope.spawn(|| every_collective(group, &mut job.context().unwrap()));
            }
        });
    });
}

#[test]
fn mistakes_are_named() {
    Launch::new(2).on(&["self,posix"]).run(|job, ctx, _| {
        let (world, me) = (job.world(), job.rank());
        let refusal = |members: &[usize]| Group::new(job.engine(), members, 0).unwrap_err();
        assert!(refusal(&[0, 1, 0]).to_string().contains("twice"));
        assert!(refusal(&[1 - me]).to_string().contains("not in the group"));
        assert!(refusal(&[me, 2]).to_string().contains("no rank 2"));
        assert!(world.broadcast(ctx, 2, &mut [0u8]).unwrap_err().to_string().contains("no rank 2"));
        let unequal = world.allreduce(ctx, &mut vec![0u8; 1 + me], |a, _| a);
        assert!(unequal.unwrap_err().to_string().contains("another length"));
        let crossed =
            if me == 0 { world.barrier(ctx) } else { world.allgather(ctx, &[]).map(drop) };
        assert!(crossed.unwrap_err().to_string().contains("another collective"));
    });
}
