//! What overtakes what.

use crate::Count;
use crate::common::{Launch, on_every_set, pattern};
use ferry::{Priority, Stage};
use std::sync::Arc;

#[test]
fn urgent_and_small_messages_overtake_bulk() {
    Launch::new(2).config("bulk_threshold=64k; send_queue=inf").run(|job, ctx, _| {
        const BULK: usize = 40;
        let bulk = Count::handling(job, 0, |_, message, number| {
            assert_eq!(
                (message.header(), message.priority()),
                (&[number as u8][..], Priority::Bulk)
            );
        });
        let before = bulk.clone();
        let swift = Count::handling(job, 1, move |_, message, _| {
            // No more than the window can be on its way.
            assert!(before.get() <= 4, "{:?} came after {}", message.priority(), before.get());
        });
        if job.rank() == 1 {
            bulk.wait_for(ctx, BULK);
            return assert_eq!(swift.get(), 2);
        }
        ctx.send(1, 2, &[], &[]).unwrap();
        let data: Arc<[u8]> = pattern(1, 1 << 20).into();
        for number in 0..BULK as u8 {
            ctx.message(1, 0).header(&[number]).send_owned(data.clone()).unwrap();
        }
        ctx.message(1, 1).priority(Priority::Urgent).send_owned(vec![0; 70_000]).unwrap();
        ctx.send(1, 1, &[], &[]).unwrap();
    });
}

#[test]
fn an_urgent_message_passes_between_the_pieces_of_one_long_one() {
    on_every_set(2, |job, ctx, _| {
        let order = Count::default();
        if job.rank() == 1 {
            let handled = Count::handling(job, 0, |_, message, number| {
                assert_eq!(message.priority(), [Priority::Urgent, Priority::Normal][number]);
            });
            // The receiver stands still until both are posted.
            let mut late = job.context().unwrap();
            job.world().barrier(ctx).unwrap();
            ctx.recv(1).unwrap();
            return handled.wait_for(&mut late, 2);
        }
        job.world().barrier(ctx).unwrap();
        let to = ferry::Port::new(1, 1);
        for (priority, len, place) in [(Priority::Normal, 64 << 20, 1), (Priority::Urgent, 8, 0)] {
            let order = order.clone();
            let check = move |_: &mut _, _| assert_eq!(order.add(), place);
            ctx.message(to, 0)
                .priority(priority)
                .then(Stage::Remote, check)
                .send_owned(vec![0; len])
                .unwrap();
            (0..1000).for_each(|_| _ = ctx.progress().unwrap());
        }
        ctx.send(1, 1, &[], &[]).unwrap();
        order.wait_for(ctx, 2);
    });
}
