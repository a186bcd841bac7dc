//! Listening, connecting, leaving, and coming back.

use crate::common::{Launch, Traffic, eventually, pattern};
use crate::{Pair, SECRET, Side, with_pair};
use ferry::{Counter, Error, Port};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

fn is_lost<T>(outcome: ferry::Result<T>, lost: usize) -> bool {
    matches!(outcome, Err(Error::PeerLost { rank, .. }) if rank == lost)
}

#[test]
fn a_client_needs_the_secret_and_the_servers_consent() {
    Launch::new(1).on(&["self,sysv,tcp"]).run_bare(|set| {
        let ([mut server, mut client], (sender, asked)) =
            ([(); 2].map(|()| Side::open(&set.config)), mpsc::channel());
        let accept = move |rank, from: std::net::SocketAddr| {
            sender.send(rank).is_ok() && from.ip().is_loopback() && rank > 1
        };
        assert!(
            server
                .engine
                .listen("127.0.0.1:0", " \n", |_, _| true)
                .unwrap_err()
                .to_string()
                .contains("secret is empty")
        );
        let listener = server.engine.listen("127.0.0.1:0", SECRET, accept).unwrap();
        let (address, mut strangers) = (listener.address(), Vec::new());
        for nth in 0..300 {
            strangers.push(TcpStream::connect(address).unwrap());
            strangers[nth].write_all(&vec![nth as u8; nth % 3 * 40]).unwrap();
        }
        let refusal = |secret| client.engine.connect(address, secret).unwrap_err().to_string();
        assert!(refusal("a guess").contains("another secret") && asked.try_recv().is_err());
        assert!(refusal(SECRET).contains("declined"));
        let traffic = Traffic::from_now(&client.engine);
        let ranks = [SECRET.into(), format!("\u{feff}{SECRET}\r\n")]
            .map(|it| client.engine.connect(address, &it).unwrap());
        assert_eq!((ranks, Vec::from_iter(asked.try_iter())), ([1, 1], vec![1, 2]));
        client.ctx.send(1, 0, &[], b"hello").unwrap();
        assert_eq!(server.ctx.recv(0).unwrap().source(), Port::new(2, 0));
        traffic.assert_on(&["sysv"], Counter::Messages);
        // Each stranger is hung up on, with a reset if it has sent more than was read.
        strangers
            .iter_mut()
            .for_each(|it| assert!(it.read_to_end(&mut Vec::new()).map_or(true, |len| len <= 36)));
        drop(listener);
        assert!(
            client.engine.connect(address, SECRET).unwrap_err().to_string().contains("refused")
        );
        assert!(server.departures.try_recv().is_err());
    });
}

#[test]
fn a_client_that_leaves_is_reported_once_and_fails_only_what_names_it() {
    with_pair("", |mut pair, set| {
        let ([region], traffic) =
            ([pair.client.engine.allocate(8).unwrap()], Traffic::from_now(&pair.client.engine));
        let sent = pair.client.ctx.message(1, 0).send_async(region.key().to_bytes());
        let key = ferry::RemoteKey::from_bytes(pair.receive(0).payload()).unwrap();
        pair.until(|_| sent.is_done());
        traffic.assert_on(&[set.lane()], Counter::Messages);
        let Pair { mut server, client, listener } = pair;
        let remote = server.engine.remote(key).unwrap();
        drop((region, client));
        assert_eq!(server.next_departure(), (1, true));

        let next = Side::open(&set.config);
        next.engine.connect(listener.address(), SECRET).unwrap();
        assert_eq!(server.engine.size(), 3);
        assert!(is_lost(server.ctx.send(1, 0, &[], &[]), 1) && is_lost(server.ctx.flush(1), 1));
        assert!(
            is_lost(server.ctx.recv_from(Some(1), 0, None), 1)
                && server.engine.remote(key).is_err()
        );
        assert!(is_lost(server.ctx.get_async(&remote, 0, [0; 8]).wait(&mut server.ctx), 1));
        let timeout = Some(std::time::Duration::from_millis(300));
        assert!(
            server.ctx.recv_from(None, 0, timeout).unwrap().is_none()
                && server.departures.try_recv().is_err()
        );
    });
}

#[test]
fn a_removed_peer_is_told_and_comes_back_under_a_new_rank() {
    with_pair("", |mut pair, _| {
        for rank in 1..5 {
            let sent = pair.client.ctx.message(rank, 0).send_async([rank as u8]);
            let message = pair.receive(0);
            assert_eq!((message.source().rank(), message.payload()), (rank, &[rank as u8][..]));
            pair.until(|_| sent.is_done());
            // Either side may end it.
            let (remover, other) = if rank % 2 == 0 {
                (&mut pair.server, &mut pair.client)
            } else {
                (&mut pair.client, &mut pair.server)
            };
            remover.engine.remove_peer(rank).unwrap();
            assert_eq!(remover.next_departure().0, rank);
            eventually("the other side to hear of it", || {
                remover.ctx.progress().is_ok() && other.engine.check_peer(rank).is_err()
            });
            assert!(
                is_lost(other.ctx.wait_for(&[rank], || false), rank)
                    && other.engine.left_in_order(rank).unwrap()
            );
            // The loss of a server is no client's, so progress reports it.
            assert_eq!(pair.client.ctx.progress().is_err(), rank % 2 == 0);
            [&pair.server, &pair.client]
                .iter()
                .for_each(|side| side.departures.try_iter().for_each(drop));
            assert_eq!(
                pair.client.engine.connect(pair.listener.address(), SECRET).unwrap(),
                rank + 1
            );
            assert!(is_lost(pair.client.ctx.send(rank, 0, &[], &[]), rank));
        }
        assert!(
            pair.server.engine.remove_peer(0).is_err()
                && pair.server.engine.remove_peer(99).is_err()
        );
    });
}

#[test]
fn a_peer_that_was_added_by_its_address_can_be_added_again() {
    Launch::new(1).run_bare(|set| {
        let [mut one, mut other] = [(); 2].map(|()| Side::open(&set.config));
        for rank in 1..4 {
            assert_eq!(one.engine.add_peer(other.engine.address()).unwrap(), rank);
            let sent = one.ctx.message(rank, 0).send_async([]);
            let mut source = None;
            eventually("the message", || {
                let _losses = [one.ctx.progress(), other.ctx.progress()];
                source = source.or(other.ctx.try_recv(0).unwrap().map(|it| it.source().rank()));
                sent.is_done()
            });
            assert_eq!((sent.wait(&mut one.ctx).is_ok(), source), (true, Some(rank)));
            one.engine.remove_peer(rank).unwrap();
        }
        // Only its latest rank keeps a record.
        let causes = [2, 3].map(|rank| one.engine.check_peer(rank).unwrap_err().to_string());
        assert!(
            causes[0].contains("it has gone") && causes[1].contains("it was removed"),
            "{causes:?}"
        );
    });
}

#[test]
fn a_neighbour_that_closes_fails_no_progress_and_its_messages_stay() {
    Launch::new(1).on(&["self,sysv"]).run_bare(|set| {
        let [mut stays, mut leaves] = [(); 2].map(|()| Side::open(&set.config));
        leaves
            .ctx
            .send(leaves.engine.add_peer(stays.engine.address()).unwrap(), 0, &[], b"last")
            .unwrap();
        drop(leaves);
        assert_eq!(stays.next_departure(), (1, true));
        stays.ctx.flush(1).unwrap();
        assert_eq!(stays.ctx.recv(0).unwrap().payload(), b"last");
        assert!(is_lost(stays.ctx.recv(0), 1));
    });
}

#[test]
fn a_server_finishes_the_sends_of_a_context_that_it_has_dropped() {
    with_pair("", |mut pair, _| {
        let (mut other, payload) =
            (pair.server.engine.context().unwrap(), |nth| pattern(nth, 8000));
        (0..2000).for_each(|nth| drop(other.message(1, 0).send_async(payload(nth))));
        drop(other);
        (0..2000)
            .for_each(|nth| assert!(pair.client.ctx.recv(0).unwrap().payload() == payload(nth)));
    });
}

#[test]
fn a_client_cannot_make_its_server_open_a_context_or_keep_messages_for_good() {
    with_pair("receive_queue=1m", |mut pair, _| {
        let astray = pair.client.ctx.message(Port::new(1, 7), 0).send_async([]);
        let huge = pair.client.ctx.message(1, 0).send_async(vec![0; 2 << 20]);
        eventually("both refusals", || {
            pair.server.ctx.progress().unwrap();
            // Progress too reports that a queue was dropped.
            if let Err(error) = pair.client.ctx.progress() {
                assert!(error.to_string().contains("no such context"), "{error}");
            }
            astray.is_done() && huge.is_done()
        });
        let errors =
            [astray, huge].map(|sent| sent.wait(&mut pair.client.ctx).unwrap_err().to_string());
        assert!(
            errors[0].contains("no such context") && errors[1].contains("no room"),
            "{errors:?}"
        );

        let landings = crate::Landings::default();
        landings.place(&pair.server.engine, 9);
        drop(pair.client.ctx.message(1, 9).send_async([0; 5000]));
        pair.until(|_| landings.count() == 1);
        let Pair { mut server, client, .. } = pair;
        drop(client);
        eventually("the message to be dropped", || {
            server.ctx.progress().is_ok() && landings.count() == 0
        });
    });
}

#[test]
fn a_departure_is_told_after_the_last_message() {
    with_pair("", |mut pair, _| {
        let (sender, events) = mpsc::channel();
        let other = sender.clone();
        pair.server.engine.on(1, move |_, _| sender.send("message").unwrap()).unwrap();
        let _listener = pair.server.engine.on_loss(move |_, _, _| other.send("loss").unwrap());
        let _ = pair.client.ctx.post(1, 0, &[], &[]).unwrap();
        pair.receive(0);
        pair.client.ctx.send(1, 1, &[], &[]).unwrap();
        let Pair { mut server, client, .. } = pair;
        drop(client);
        eventually("the close to be seen", || {
            server.ctx.prepare_to_sleep().unwrap();
            server.engine.left_in_order(1).unwrap()
        });
        server.ctx.prepare_to_sleep().unwrap();
        server.next_departure();
        eventually("both calls", || server.ctx.progress().unwrap() == 0);
        assert_eq!(Vec::from_iter(events.try_iter()), ["message", "loss"]);
    });
}

#[test]
fn short_receives_from_any_rank_report_the_loss_of_the_server() {
    with_pair("", |Pair { server, mut client, listener }, _| {
        drop((listener, server));
        eventually("the loss", || {
            is_lost(client.ctx.recv_from(None, 0, Some(std::time::Duration::ZERO)), 1)
        });
    });
}

#[test]
fn a_reply_to_a_region_that_the_client_has_dropped_does_not_fail_the_server() {
    with_pair("", |mut pair, _| {
        let address = pair.client.engine.expose(vec![0u8; 64]).unwrap().address(0);
        let sent = pair.server.ctx.message(1, 0).to_address(address).more().send(&[1]);
        assert!(matches!(sent, Ok(()) | Err(Error::Stale { .. })));
        let later = pair.server.ctx.message(1, 1).send_async([]);
        pair.until(|pair| pair.client.ctx.try_recv(1).unwrap().is_some());
        let _ = pair.client.ctx.post(1, 0, &[], &[]).unwrap();
        pair.receive(0);
        assert!(later.is_done());
    });
}

#[test]
fn a_client_that_comes_back_by_its_address_is_still_a_client() {
    with_pair("", |mut pair, _| {
        pair.server.engine.remove_peer(1).unwrap();
        assert_eq!(pair.server.next_departure().0, 1);
        eventually("the client to hear", || is_lost(pair.client.ctx.progress(), 1));
        let again = pair.client.engine.add_peer(pair.server.engine.address()).unwrap();
        let _ = pair.client.ctx.post(again, 0, &[], &[]).unwrap();
        assert_eq!(pair.receive(0).source().rank(), 2);
        let Pair { mut server, client, .. } = pair;
        drop(client);
        assert_eq!(server.next_departure().0, 2);
        assert!(server.ctx.recv_from(None, 0, Some(std::time::Duration::ZERO)).unwrap().is_none());
    });
}

#[test]
fn a_removal_takes_effect_in_the_next_progress() {
    with_pair("", |mut pair, _| {
        let _ = pair.server.ctx.post(1, 0, &[], &[]).unwrap();
        pair.until(|pair| pair.client.ctx.try_recv(0).unwrap().is_some());
        pair.server.engine.remove_peer(1).unwrap();
        pair.server.ctx.progress().unwrap();
        assert!(is_lost(pair.server.ctx.post(1, 0, &[], &[]), 1));
        eventually("the client to hear", || is_lost(pair.client.ctx.progress(), 1));
        assert!(pair.client.engine.left_in_order(1).unwrap());
    });
}

#[test]
fn a_client_that_is_removed_before_it_has_greeted_is_told() {
    Launch::new(1).run_bare(|set| {
        let (server, mut client) = (Side::open(&set.config), Side::open(&set.config));
        let engine = ferry::Engine::clone(&server.engine);
        let accept = move |rank, _| {
            let engine = engine.clone();
            std::thread::spawn(move || {
                eventually("the rank to work", || engine.check_peer(rank).is_ok());
                engine.remove_peer(rank).unwrap();
            });
            true
        };
        let listener = server.engine.listen("127.0.0.1:0", SECRET, accept).unwrap();
        for _ in 0..10 {
            let outcome = client.engine.connect(listener.address(), SECRET);
            assert!(!format!("{outcome:?}").contains("peer_timeout"), "{outcome:?}");
            eventually("the departure", || {
                let _ = client.ctx.progress();
                client.departures.try_recv().is_ok()
            });
        }
    });
}

#[test]
fn a_connect_that_fails_leaves_no_loss_to_report() {
    Launch::new(1).run_bare(|set| {
        let (server, mut client) = (Side::open(&set.config), Side::open(&set.config));
        let engine = ferry::Engine::clone(&server.engine);
        let accept = move |rank, _| engine.remove_peer(rank).is_ok();
        let listener = server.engine.listen("127.0.0.1:0", SECRET, accept).unwrap();
        client.engine.connect(listener.address(), SECRET).unwrap_err();
        client.ctx.progress().unwrap();
    });
}

/// The client's payload lies in a page that it cannot read, and it waits in the fault's handler.
#[test]
fn a_client_that_is_stopped_in_the_middle_of_a_write_holds_up_no_other() {
    use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    static IS_STOPPED: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: i32) {
        IS_STOPPED.store(true, SeqCst);
        while IS_STOPPED.load(SeqCst) {
            std::thread::yield_now();
        }
    }
    Launch::new(1).on(&["self,sysv,cma", "self,posix"]).run_bare(|set| {
        let mut pair = Pair::open(&set.config);
        let (mut stopped, page) =
            (Side::open(&set.config), memmap2::MmapMut::map_anon(4096).unwrap());
        let server = stopped.engine.connect(pair.listener.address(), SECRET).unwrap();
        // SAFETY: the page is this test's own.
        let protect =
            |rights| assert_eq!(unsafe { libc::mprotect(page.as_ptr() as _, 4096, rights) }, 0);
        let action = SigAction::new(SigHandler::Handler(stop), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler only waits for an atomic.
        unsafe { sigaction(Signal::SIGSEGV, &action) }.unwrap();
        stopped.ctx.send(server, 1, &[], &[]).unwrap();
        stopped.ctx.send_queued();
        pair.receive(1);
        protect(libc::PROT_NONE);
        std::thread::scope(|scope| {
            scope.spawn(|| stopped.ctx.send(server, 1, &[], &page[..1000]).unwrap());
            eventually("the fault", || IS_STOPPED.load(SeqCst));
            let mut late = Side::open(&format!("{}; peer_timeout=20", set.config));
            let outcome = late.engine.connect(pair.listener.address(), SECRET).and_then(|rank| {
                late.ctx.send(rank, 2, &[], &[])?;
                late.ctx.send_queued();
                pair.client.ctx.send(1, 2, &[], &[])?;
                (0..2).for_each(|_| drop(pair.receive(2)));
                Ok(())
            });
            protect(libc::PROT_READ);
            IS_STOPPED.store(false, SeqCst);
            outcome.unwrap();
        });
        assert_eq!(pair.receive(1).payload(), [0; 1000]);
    });
}
