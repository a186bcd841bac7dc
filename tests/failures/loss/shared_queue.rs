//! A sender that goes no further between claiming a slot of UCT's shared queue and publishing it.
//! Its payload is a page that it may not read, so it faults inside UCT's call to pack.

use super::{assert_lost, die, pids, promised, survive};
use crate::common::{Launch, Memory, Traffic, eventually, let_time_pass, word_of};
use ferry::{AtomicOp, Context, Counter};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const LEN: usize = 1 << 16;
/// More than the queue has slots.
const ROUNDS: u64 = 600;

static PAGES: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Pages of sevens, which run `on_fault` when they are read.
fn trap(on_fault: extern "C" fn(i32)) -> *const u8 {
    let mut pages = memmap2::MmapMut::map_anon(LEN).unwrap();
    pages.fill(7);
    PAGES.store(Box::leak(Box::new(pages)).as_mut_ptr().cast(), Relaxed);
    // SAFETY: the pages are ours for good, and the handlers make only system calls.
    unsafe {
        assert_eq!(libc::mprotect(PAGES.load(Relaxed), LEN, libc::PROT_NONE), 0);
        signal(Signal::SIGSEGV, SigHandler::Handler(on_fault)).unwrap();
    }
    PAGES.load(Relaxed).cast()
}

extern "C" fn dies(_: i32) {
    die()
}

extern "C" fn stops_and_goes_on(_: i32) {
    // SAFETY: as in `trap`.
    unsafe {
        libc::raise(libc::SIGSTOP);
        libc::mprotect(PAGES.load(Relaxed), LEN, libc::PROT_READ);
    }
}

fn send_from(ctx: &mut Context, payload: *const u8) {
    // The first opens the link.
    ctx.send(0, 1, &[], &[]).unwrap();
    // SAFETY: the payload is never freed, and a handler deals with the fault.
    unsafe { ctx.message(0, 2).start(payload, 1000) }.unwrap();
}

fn on_shared_queues() -> Launch {
    Launch::new(3).on(&["self,posix", "self,sysv"]).config("rings=off").keep_going()
}

#[test]
fn nothing_behind_a_half_written_message_is_lost() {
    survive(on_shared_queues(), &[0, 1], |job, ctx, set| {
        if job.rank() == 2 {
            send_from(ctx, trap(dies));
        }
        assert_lost(ctx.wait_until(|| false), 2);
        let (start, traffic) = (Instant::now(), Traffic::from_now(job.engine()));
        for number in 0..ROUNDS {
            ctx.send(1 - job.rank(), 0, &[], &number.to_ne_bytes()).unwrap();
        }
        for number in 0..ROUNDS {
            assert_eq!(ctx.recv(0).unwrap().payload(), number.to_ne_bytes());
        }
        assert!(start.elapsed() < promised());
        assert!(ctx.try_recv(2).unwrap().is_none());
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), ROUNDS);
    });
}

#[test]
fn a_rank_that_computes_gets_over_a_half_written_request() {
    survive(on_shared_queues(), &[0, 1], |job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8 + LEN);
        job.world().gather(ctx, 2, &[]).unwrap();
        if job.rank() == 2 {
            // By now rank 0's progress thread sleeps, and the request takes its signal along.
            ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Load, 0u64).unwrap();
            let_time_pass(Duration::from_millis(50));
            // SAFETY: as in `send_from`.
            unsafe { ctx.start_put(&remotes[0], 8, trap(dies), LEN, None) }.unwrap();
            panic!("the put ended with {:?}", ctx.flush(0));
        } else if job.rank() == 1 {
            assert_lost(ctx.wait_until(|| false), 2);
            let start = Instant::now();
            for count in 0..ROUNDS {
                assert_eq!(ctx.fetch_atomic(&remotes[0], 0, AtomicOp::Add, 1u64).unwrap(), count);
                assert!(count > 0 || start.elapsed() < promised());
            }
        } else {
            eventually("the last addition", || word_of(&region, 0) >= ROUNDS);
            assert_eq!(word_of(&region, 8), 0);
        }
    });
}

#[test]
fn the_slot_of_a_stopped_sender_is_not_taken_for_that_of_a_dead_one() {
    survive(on_shared_queues().on(&["self,posix"]), &[0, 1], |job, ctx, _| {
        let pids = pids(job, ctx);
        job.world().gather(ctx, 2, &[]).unwrap();
        if job.rank() == 2 {
            die();
        }
        assert_lost(ctx.wait_until(|| false), 2);
        if job.rank() == 1 {
            return send_from(ctx, trap(stops_and_goes_on));
        }
        super::wait_until_stopped(ctx, pids[1]);
        let start = Instant::now();
        ctx.wait_until(|| start.elapsed() > promised()).unwrap();
        kill(pids[1], Signal::SIGCONT).unwrap();
        assert_eq!(ctx.recv(2).unwrap().payload(), [7; 1000]);
    });
}
