//! The block store, with a process for each client.

#[path = "../../benches/services/clients.rs"]
mod clients;

use crate::common::Launch;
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
