//! The block store, with a process for each client.

#[path = "../../benches/services/clients.rs"]
mod clients;

use crate::Side;
use crate::common::{Launch, eventually};
use clients::Usage;
use ferry::Port;
use std::process::Command;

fn with_store(body: impl Fn(clients::Store)) {
    clients::be_a_client_if_told();
    Launch::new(1).on(&["self,sysv,cma", "self,tcp"]).run_bare(|set| {
        let this_test = || {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args(std::env::args().skip(1));
            command
        };
        body(clients::Store::open(
            if set.maps() { "self,sysv,cma" } else { "self,tcp" },
            this_test,
        ));
    });
}

#[test]
fn a_server_keeps_nothing_of_the_clients_that_have_left_or_were_killed() {
    with_store(|store| {
        let (first, last) = (store.run_clients(0..20), store.run_clients(20..120));
        assert!(last.is_flat_since(&first), "from {first:?} to {last:?}");
    });
}

#[test]
fn a_client_that_is_stopped_in_a_long_transfer_holds_up_no_other() {
    with_store(|store| store.run_beside_a_stopped_client());
}

/// A thread gets a descriptor when it first sleeps, which must not count as a peer's.
fn open_and_sleep(config: &str) -> Side {
    let mut side = Side::open(config);
    let time = std::time::Duration::from_millis(50);
    assert!(side.ctx.recv_from(None, 0, Some(time)).unwrap().is_none());
    side
}

/// A new engine adds `stays` by its address, sends to each of these contexts, and closes.
fn visit(stays: &mut Side, config: &str, contexts: impl Iterator<Item = usize>) -> usize {
    let mut visitor = Side::open(config);
    let to = visitor.engine.add_peer(stays.engine.address()).unwrap();
    for id in contexts {
        drop(visitor.ctx.message(Port::new(to, id), 0).send_async([id as u8; 5000]));
    }
    visitor.ctx.send_queued();
    drop(visitor);
    let mut departure = None;
    eventually("the departure", || {
        _ = stays.ctx.progress();
        departure = stays.departures.try_recv().ok();
        departure.is_some()
    });
    departure.unwrap().0
}

#[test]
fn the_contexts_that_only_a_removed_peer_has_caused_are_closed() {
    Launch::new(1).run_bare(|set| {
        let mut stays = open_and_sleep(&set.config);
        let rank = visit(&mut stays, &set.config, 1..2);
        let (with_one, mut first) = (Usage::now().descriptors, None);
        stays.engine.remove_peer(rank).unwrap();
        for _ in 0..3 {
            let rank = visit(&mut stays, &set.config, 1..9);
            assert!(Usage::now().descriptors >= with_one + 7);
            stays.engine.remove_peer(rank).unwrap();
            eventually("the contexts to close", || {
                stays.ctx.progress().unwrap();
                let now = Usage::now();
                now.descriptors < with_one
                    && now.is_flat_since(first.get_or_insert_with(Usage::now))
            });
        }
    });
}

#[test]
fn a_context_that_a_lost_peer_has_caused_stays_only_for_its_messages() {
    Launch::new(1).run_bare(|set| {
        let mut stays = open_and_sleep(&set.config);
        visit(&mut stays, &set.config, 1..2);
        let before = Usage::now();
        // This one has connected to eight more contexts, and has sent them nothing.
        let mut silent = Side::open(&set.config);
        let to = silent.engine.add_peer(stays.engine.address()).unwrap();
        let opened = Usage::now().descriptors + 8;
        for id in 2..10 {
            let posted = silent.ctx.send_frame(Port::new(to, id), 0, 8, None, |_| ());
            assert_eq!(posted.unwrap(), ferry::Posted::Busy);
        }
        eventually("the contexts to open", || {
            _ = stays.ctx.progress();
            silent.ctx.progress().is_ok() && Usage::now().descriptors >= opened
        });
        drop(silent);
        eventually("the contexts to close", || {
            _ = stays.ctx.progress();
            Usage::now().descriptors <= before.descriptors
        });
        let (mut late, mut found) = (stays.engine.context_at(1).unwrap(), None);
        eventually("the message", || {
            _ = late.progress();
            found = late.try_recv(0).unwrap();
            found.is_some()
        });
        assert_eq!(found.unwrap().payload(), [1; 5000]);
    });
}

#[test]
fn a_context_that_is_closed_with_a_payload_unread_holds_up_no_flush() {
    Launch::new(1).on(&["self,sysv,cma"]).config("progress_thread=off").run_bare(|set| {
        let [mut stays, mut visitor] = [(); 2].map(|()| Side::open(&set.config));
        let to = visitor.engine.add_peer(stays.engine.address()).unwrap();
        drop(visitor.ctx.message(Port::new(to, 1), 0).send_async(vec![0; 8 << 20]));
        let before = Usage::now().descriptors;
        eventually("the context to open", || {
            visitor.ctx.progress().and(stays.ctx.progress()).unwrap();
            Usage::now().descriptors > before
        });
        while visitor.ctx.progress().unwrap() > 0 {}
        let open = Usage::now().descriptors;
        visitor.engine.remove_peer(to).unwrap();
        eventually("the context to close", || {
            _ = stays.ctx.progress();
            Usage::now().descriptors < open
        });
        assert!(stays.engine.shared_are_idle());
    });
}

#[test]
fn a_context_that_is_free_again_drops_the_messages_of_a_removed_peer() {
    Launch::new(1).run_bare(|set| {
        let (mut stays, landings) = (Side::open(&set.config), crate::Landings::default());
        drop(stays.engine.context_at(1).unwrap());
        landings.place(&stays.engine, 0);
        let rank = visit(&mut stays, &set.config, 1..2);
        eventually("the message to land", || {
            _ = stays.ctx.progress();
            landings.count() == 1
        });
        stays.engine.remove_peer(rank).unwrap();
        eventually("the message to be dropped", || {
            stays.ctx.progress().is_ok() && landings.count() == 0
        });
    });
}

#[test]
fn little_is_kept_of_a_peer_that_was_removed_long_ago() {
    Launch::new(1).on(&["self,sysv"]).run_bare(|set| {
        let stays = Side::open(&set.config);
        for _ in 0..260 {
            let other = Side::open(&set.config);
            stays
                .engine
                .remove_peer(stays.engine.add_peer(other.engine.address()).unwrap())
                .unwrap();
        }
        let causes = [4, 5].map(|rank| stays.engine.check_peer(rank).unwrap_err().to_string());
        assert!(
            causes[0].contains("it has gone") && causes[1].contains("it was removed"),
            "{causes:?}"
        );
    });
}
