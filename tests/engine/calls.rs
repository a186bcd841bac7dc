//! Calls to the service of a region.

use crate::common::{Launch, Memory, Set, Traffic, pattern, word_of};
use ferry::{Answer, AtomicOp, Call, Completion, Context, Counter, Error, Job, Outcome, Question};
use ferry::{Remote, Service};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const REVERSE: u16 = 0;
const REFUSE: u16 = 1;
const PANIC: u16 = 2;
/// Waits until the region's first word is not 0, and replies with how often it was tried.
const GATE: u16 = 3;

struct Desk;

impl Service for Desk {
    fn serve(&self, call: &mut Call<'_>) -> Outcome {
        assert_eq!(call.origin, 0);
        match call.code {
            REVERSE => call.reply.iter_mut().rev().zip(call.body).for_each(|(to, &it)| *to = it),
            REFUSE => return Outcome::Refused(call.argument as u8),
            GATE => {
                *call.memo += 1;
                // SAFETY: the region is aligned and has two words, which are only used atomically.
                let [open, tries] = unsafe { &*call.memory.cast::<[AtomicU64; 2]>() };
                tries.store(*call.memo, Ordering::SeqCst);
                if open.load(Ordering::SeqCst) == 0 {
                    return Outcome::Again;
                }
                call.reply.copy_from_slice(&call.memo.to_ne_bytes());
            }
            _ => panic!("on purpose"),
        }
        Outcome::Done
    }
}

/// Rank 0 calls the desk of rank 1. Returns with `last` in that region's third word.
fn at_the_desk(last: u64, body: impl Fn(&Job, &mut Context, &Remote, &Set)) {
    Launch::new(2).run(|job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 24);
        region.set_service(Arc::new(Desk));
        job.world().barrier(ctx).unwrap();
        if job.rank() == 0 {
            let traffic = Traffic::from_now(job.engine());
            body(job, ctx, &remotes[1], set);
            traffic.assert_on(&[set.lane()], Counter::Calls);
        }
        job.world().barrier(ctx).unwrap();
        assert_eq!(word_of(&region, 16), last * job.rank() as u64);
    });
}

fn start_gate(ctx: &mut Context, to: &Remote, question: Question) -> Completion {
    let done = Completion::new();
    let check = |reply: &[u8]| assert!(u64::from_ne_bytes(reply.try_into().unwrap()) > 2);
    let answer = Answer::With(Box::new(check));
    // SAFETY: there is no body, and the answer borrows nothing.
    unsafe { ctx.start_call(to, question.reply(8), |_| {}, answer, Some(&done)).unwrap() };
    ctx.send_batches();
    done
}

fn load(ctx: &mut Context, from: &Remote, offset: usize) -> u64 {
    ctx.fetch_atomic(from, offset, AtomicOp::Load, 0).unwrap()
}

#[test]
fn a_call_is_answered_up_to_its_limit() {
    at_the_desk(0, |_, ctx, to, _| {
        let limit = ctx.call_limit(to).unwrap();
        for len in [0, 1, 800, limit - 1, limit] {
            let (mut body, mut reply) = (pattern(len, len), vec![0; len]);
            ctx.call(to, Question::new(REVERSE, 0), &body, &mut reply).unwrap();
            body.reverse();
            assert!(body == reply);
        }
        let long = ctx.call(to, Question::new(REVERSE, 0), &vec![0; limit + 1], &mut []);
        assert!(long.unwrap_err().to_string().contains("too long"));
    });
}

#[test]
fn refusals_and_panics_come_back_once() {
    at_the_desk(0, |job, ctx, to, _| {
        let refused = ctx.call(to, Question::new(REFUSE, 9), &[], &mut [0; 4]);
        assert!(matches!(refused, Err(Error::Refused { rank: 1, code: 9 })));
        let panicked = ctx.call(to, Question::new(PANIC, 0), &[], &mut []);
        assert!(matches!(panicked, Err(Error::Panicked { .. })));
        ctx.flush(1).unwrap();
        // SAFETY: there is no body and no answer.
        unsafe { ctx.start_call(to, Question::new(REFUSE, 4), |_| {}, Answer::None, None) }
            .unwrap();
        assert!(matches!(ctx.flush(1), Err(Error::Refused { rank: 1, code: 4 })));
        ctx.flush(1).unwrap();

        let bare = job.engine().allocate(8).unwrap();
        let bare = job.engine().remote(bare.key()).unwrap();
        let unserved = ctx.call(&bare, Question::new(REVERSE, 0), &[], &mut []);
        assert!(unserved.unwrap_err().to_string().contains("no service"));
    });
}

#[test]
fn later_requests_wait_behind_a_call_that_is_tried_again() {
    at_the_desk(5, |job, ctx, to, _| {
        let mut second = job.context().unwrap();
        load(ctx, to, 0);
        let done = start_gate(ctx, to, Question::new(GATE, 0));
        ctx.atomic(to, 16, AtomicOp::Add, 5u64).unwrap();
        while load(&mut second, to, 8) < 20 {
            ctx.progress().unwrap();
        }
        assert!(load(&mut second, to, 16) == 0 && !done.is_done());
        second.fetch_atomic(to, 0, AtomicOp::Swap, 1u64).unwrap();
        ctx.wait(&done).unwrap();
        ctx.flush(1).unwrap();
    });
}

#[test]
fn later_requests_overtake_a_call_that_is_aside() {
    at_the_desk(5, |_, ctx, to, _| {
        let done = start_gate(ctx, to, Question::new(GATE, 0).aside());
        ctx.atomic(to, 16, AtomicOp::Add, 5u64).unwrap();
        ctx.flush(1).unwrap();
        while load(ctx, to, 8) < 20 {}
        assert!(!done.is_done());
        ctx.atomic(to, 0, AtomicOp::Swap, 1u64).unwrap();
        ctx.wait(&done).unwrap();
    });
}
