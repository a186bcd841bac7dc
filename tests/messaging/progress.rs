//! Progress with a budget, by pollers, and from an event loop.

use crate::Count;
use crate::common::{
    Launch, announce_wait, eventually, let_time_pass, on_every_set, patience,
    progress_until_blocked, wait_for_waiter,
};
use ferry::{Context, Port};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

#[test]
fn no_handler_starts_once_the_budget_is_spent() {
    on_every_set(1, |job, ctx, _| {
        let handled = Count::handling(job, 0, |_, _, _| let_time_pass(Duration::from_millis(2)));
        (0..20).for_each(|_| ctx.send(0, 0, &[], &[]).unwrap());
        ctx.progress_for(Duration::ZERO).unwrap();
        assert_eq!(handled.get(), 1);
        ctx.progress_for(Duration::from_millis(5)).unwrap();
        assert!((2..=4).contains(&handled.get()));
        ctx.progress_for(Duration::MAX).unwrap();
        assert_eq!(handled.get(), 20);
    });
}

#[test]
fn pollers_share_contexts_and_a_long_handler_holds_up_no_other() {
    on_every_set(2, |job, ctx, _| {
        let other = 1 - job.rank();
        let quick = Count::handling(job, 0, |ctx, _, _| {
            assert_eq!((std::thread::current().name(), ctx.id() > 1), (Some("ferry-poller"), true));
        });
        let (awaited, started) = (quick.clone(), Count::default());
        let starts = started.clone();
        let slow = Count::handling(job, 1, move |_, _, number| {
            starts.add();
            eventually("the quick handlers", || awaited.get() >= 2 * (number + 1));
        });
        job.engine().on(2, |_, _| panic!("on purpose")).unwrap();
        let pollers = job.engine().spawn_pollers(2, &[1, 2, 3]).unwrap();
        for round in 1..=10 {
            // Most messages find the pollers asleep.
            if round % 3 > 0 {
                progress_until_blocked(ctx, Pid::this());
                job.world().barrier(ctx).unwrap();
            }
            ctx.send(Port::new(other, 1), 1, &[], &[]).unwrap();
            eventually("the slow handler to start", || started.get() == round);
            job.world().barrier(ctx).unwrap();
            (2..4).for_each(|id| ctx.send(Port::new(other, id), 0, &[], &[0; 100_000]).unwrap());
            eventually("the slow handler to end", || slow.get() == round);
            job.world().barrier(ctx).unwrap();
        }
        ctx.send(Port::new(other, 2), 2, &[], &[]).unwrap();
        eventually("the panic", || pollers.take_error().is_err());
        pollers.stop().unwrap();
        assert!(job.engine().spawn_pollers(0, &[1]).is_err());
        assert!(job.engine().spawn_pollers(1, &[ctx.id()]).is_err());
    });
}

fn is_readable(descriptor: &OwnedFd, time: Duration) -> bool {
    let mut set = [PollFd::new(descriptor.as_fd(), PollFlags::POLLIN)];
    poll(&mut set, PollTimeout::try_from(time).unwrap()).unwrap() > 0
}

/// Returns how long it may sleep.
fn settle(ctx: &mut Context) -> Duration {
    let mut round = || ctx.progress().and_then(|_| ctx.prepare_to_sleep()).unwrap();
    std::iter::repeat_with(&mut round).find(|time| !time.is_zero()).unwrap()
}

#[test]
fn the_descriptor_announces_every_message() {
    for config in ["progress_thread=on", "progress_thread=off"] {
        Launch::new(2).config(config).run(|job, ctx, set| {
            if set.is_srd() {
                // There the advice on how long to sleep is all that there is.
                return assert!(settle(ctx) <= Duration::from_millis(1));
            }
            // Enough for a busy pair to change to a ring.
            const COUNT: usize = 100;
            if job.rank() == 0 {
                for _ in 0..COUNT {
                    wait_for_waiter(ctx);
                    ctx.send(1, 1, &[], &[]).unwrap();
                }
                return;
            }
            let (descriptor, handled) =
                (ctx.descriptor().unwrap(), Count::handling(job, 1, |_, _, _| {}));
            let mut wakings = 0;
            for round in 1..=COUNT {
                announce_wait(ctx, 0);
                // It ignores the advice on how long to sleep, so only the descriptor can wake it.
                while settle(ctx) > Duration::ZERO && handled.get() < round {
                    assert!(is_readable(&descriptor, patience()));
                    wakings += 1;
                }
            }
            assert!(wakings < 20 * COUNT, "{wakings}");
        });
    }
}

#[test]
fn another_threads_turn_wakes_the_loop_of_a_shared_context() {
    on_every_set(1, |job, _, set| {
        let shared = job.engine().shared_context(1).unwrap();
        let descriptor = shared.lock().unwrap().descriptor().unwrap();
        for _ in 0..3 {
            let time = settle(&mut shared.lock().unwrap());
            assert_eq!(time > Duration::from_millis(10), !set.is_srd());
            assert!(!is_readable(&descriptor, Duration::ZERO));
            shared.lock().unwrap().send(Port::new(0, 1), 0, &[], &[]).unwrap();
            assert!(is_readable(&descriptor, Duration::ZERO));
            assert!(shared.lock().unwrap().prepare_to_sleep().unwrap().is_zero());
            shared.lock().unwrap().recv(0).unwrap();
        }
    });
}

/// Processor time does not depend on what else the machine is doing.
#[test]
fn five_seconds_of_waiting_take_under_a_hundredth_of_a_core() {
    let spent = || {
        let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds()
    };
    // Ranks 1 and 2 wait in a call, on tcp and on shared memory; 3 and 4 have pollers wait too.
    Launch::new(5).mixed().run(|job, ctx, _| {
        let pollers = (job.rank() > 2).then(|| job.engine().spawn_pollers(2, &[1, 2]).unwrap());
        job.world().barrier(ctx).unwrap();
        if job.rank() == 0 {
            let_time_pass(Duration::from_secs(5));
            return (1..5).for_each(|rank| ctx.send(rank, 0, &[], &[]).unwrap());
        }
        let before = spent();
        ctx.recv(0).unwrap();
        let microseconds = spent() - before;
        println!("rank {} took {microseconds} us", job.rank());
        assert!(microseconds < 50_000);
        drop(pollers);
    });
}
