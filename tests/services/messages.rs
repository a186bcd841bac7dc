//! Receiving by source, with a deadline and in tasks; and messages that are handled later.

use crate::common::{Traffic, pattern, wait_until_blocked};
use crate::{Pair, SECRET, Side, with_pair};
use ferry::{ANY_TAG, Completion, Counter, Error, Stage};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

#[test]
fn a_receive_takes_only_its_sources_messages_and_ends_at_its_deadline() {
    with_pair("", |mut pair, set| {
        let mut other = Side::open(&set.config);
        other.engine.connect(pair.listener.address(), SECRET).unwrap();
        let sent = [
            pair.client.ctx.message(1, 3).send_async([1]),
            other.ctx.message(1, 3).send_async([2]),
        ];
        let mut found = None;
        pair.until(|pair| {
            other.ctx.progress().unwrap();
            found = pair.server.ctx.recv_from(Some(2), 3, Some(Duration::ZERO)).unwrap();
            found.is_some()
        });
        let (start, time) = (Instant::now(), Duration::from_millis(30));
        assert!(
            pair.server.ctx.recv_from(Some(2), 3, Some(time)).unwrap().is_none()
                && start.elapsed() >= time
        );
        assert!(!sent[0].is_done() && pair.server.ctx.recv_from(Some(9), 3, None).is_err());
        assert_eq!([found.unwrap().payload(), pair.receive(3).payload()], [[2], [1]]);
    });
}

#[test]
fn a_waker_ends_a_receive_and_a_sleep_on_the_descriptor() {
    with_pair("", |Pair { server, .. }, _| {
        let Side { mut ctx, engine: _engine, .. } = server;
        let (waker, descriptor) = (ctx.waker(), ctx.descriptor().unwrap());
        std::thread::scope(|scope| {
            let receiver = scope.spawn(|| ctx.recv_from(None, 0, None).unwrap());
            wait_until_blocked(nix::unistd::getpid());
            waker.wake_by_ref();
            assert!(receiver.join().unwrap().is_none());
        });
        while ctx.progress().unwrap() > 0 || ctx.prepare_to_sleep().unwrap().is_zero() {}
        waker.wake();
        let mut ready = [nix::poll::PollFd::new(
            std::os::fd::AsFd::as_fd(&descriptor),
            nix::poll::PollFlags::POLLIN,
        )];
        assert_eq!(
            (nix::poll::poll(&mut ready, 0u8), ctx.prepare_to_sleep().unwrap()),
            (Ok(1), Duration::ZERO)
        );
    });
}

#[test]
fn a_task_is_woken_by_its_message_or_by_its_sources_loss() {
    struct Wakes(AtomicUsize);
    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    with_pair("", |mut pair, _| {
        let wakes = Arc::new(Wakes(0.into()));
        let waker = Waker::from(wakes.clone());
        let poll = |side: &mut Side| {
            side.ctx.poll_recv(&mut std::task::Context::from_waker(&waker), Some(1), 0)
        };
        assert!(poll(&mut pair.server).is_pending());
        drop(pair.client.ctx.message(1, 0).send_async([7]));
        pair.until(|pair| {
            wakes.0.swap(0, SeqCst) > 0
                && matches!(poll(&mut pair.server), Poll::Ready(Ok(it)) if it.payload() == [7])
        });
        let Pair { mut server, client, .. } = pair;
        assert!(poll(&mut server).is_pending());
        drop(client);
        server.next_departure();
        assert!(
            wakes.0.load(SeqCst) > 0
                && matches!(poll(&mut server), Poll::Ready(Err(Error::PeerLost { rank: 1, .. })))
        );
    });
}

#[test]
fn a_deferred_message_keeps_its_receipt_and_its_credit_until_it_is_dropped() {
    with_pair("send_window=512k; send_queue=16m", |mut pair, _| {
        let ((sender, deferred), handled) = (mpsc::channel(), Completion::new());
        pair.server
            .engine
            .on(ANY_TAG, move |ctx, message| sender.send(ctx.defer(message)).unwrap())
            .unwrap();
        pair.server.engine.on(5, |_, _| {}).unwrap();
        for tag in 10..30 {
            pair.client
                .ctx
                .message(1, tag)
                .count(Stage::Remote, &handled)
                .send_owned(vec![0; 128 << 10])
                .unwrap();
        }
        let mut held = Vec::new();
        pair.until(|_| {
            held.extend(deferred.try_iter());
            held.len() >= 4
        });
        // Its receipt follows any that the others could have caused.
        let urgent = pair.client.ctx.message(1, 5).priority(ferry::Priority::Urgent).send_async([]);
        pair.until(|_| urgent.is_done());
        held.extend(deferred.try_iter());
        assert_eq!(
            (Vec::from_iter(held.iter().map(|it| it.tag())), handled.pending()),
            (vec![10, 11, 12, 13], 20)
        );
        std::thread::spawn(move || drop(held)).join().unwrap();
        pair.until(|_| deferred.try_iter().count() == 0 && handled.is_done());
        handled.take_error().unwrap();
    });
}

#[test]
fn a_left_payload_stays_with_its_sender_and_holds_up_no_later_message() {
    with_pair("checksum=on", |mut pair, set| {
        let (bytes, traffic) = (pattern(1, 9 << 20), Traffic::from_now(&pair.client.engine));
        let first = pair
            .client
            .ctx
            .message(1, 0)
            .header(b"first")
            .leave_payload()
            .send_async(bytes.clone());
        let second = pair.client.ctx.message(1, 0).leave_payload().send_async([1, 2, 3]);
        let (long, short) = (pair.receive(0), pair.receive(0));
        assert_eq!(
            (long.header(), long.payload(), short.left_payload().unwrap().len()),
            (&b"first"[..], &[][..], 3)
        );
        drop(short);
        pair.until(|_| second.is_done());
        let payload = long.left_payload().unwrap().clone();
        assert!(
            !first.is_done()
                && matches!(
                    pair.server.ctx.put(&payload, 0, &[0]),
                    Err(Error::ReadOnly { rank: 1 })
                )
        );
        let got = pair
            .server
            .ctx
            .get_async(&payload, 100, vec![0; 8 << 20])
            .wait(&mut pair.server.ctx)
            .unwrap();
        assert!(got == bytes[100..][..8 << 20]);
        drop(long);
        pair.until(|_| first.is_done());
        first.wait(&mut pair.client.ctx).unwrap();
        assert!(matches!(
            pair.server.ctx.get(&payload, 0, &mut [0]),
            Err(Error::Stale { rank: 1 })
        ));
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Rendezvous), 2);
    });
}
