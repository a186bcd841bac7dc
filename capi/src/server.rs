//! Becoming peers by host and port.

use crate::arguments::{Data, boxed, give, text};
use crate::engine::{engine_of, ferry_engine_t};
use crate::status::{c_string, ferry_status_t, guard};
use ferry_btl::Listener;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

/// Accepts clients for as long as it lives.
pub struct ferry_server_t(Listener);

/// Says whether the client that calls `from` a host and port may have this `rank`, which works once
/// this has returned. It runs on a thread of the server, for one client at a time.
pub type ferry_accept_t =
    Option<unsafe extern "C" fn(data: *mut c_void, rank: usize, from: *const c_char) -> bool>;

/// Lets engines that know `secret` connect to `address`, which is "HOST:PORT". With a NULL `accept`
/// all of them may. Whoever is accepted is given to ferry_on_loss in the end.
///
/// A client is a peer whose loss fails only the calls that name it. It can send only to contexts that
/// are in use, so open those first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_listen(
    engine: Option<&ferry_engine_t>,
    address: *const c_char,
    secret: *const c_char,
    accept: ferry_accept_t,
    data: *mut c_void,
    server: Option<&mut MaybeUninit<*mut ferry_server_t>>,
) -> ferry_status_t {
    let data = Data(data);
    // SAFETY: the caller's promise, and it gave the callback and its data together.
    guard(|| unsafe {
        give(server, "server", || {
            let accept = move |rank, from| {
                accept.is_none_or(|accept| accept(data.get(), rank, c_string(&from).as_ptr()))
            };
            boxed(ferry_server_t(engine_of(engine)?.listen(
                text(address, "address")?.trim(),
                text(secret, "secret")?,
                accept,
            )?))
        })
    })
}

/// Returns the port that it listens on, which the system has chosen if that was given as 0. NULL gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_server_port(server: Option<&ferry_server_t>) -> u16 {
    server.map_or(0, |server| server.0.address().port())
}

/// Closes the port, and waits for a running `accept`. The clients stay. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_server_free(server: Option<Box<ferry_server_t>>) {
    drop(server);
}

/// Becomes a client of the engine that listens at `address`, which is "HOST:PORT", and gives its rank
/// here. The two then use their best lanes. It waits until they are connected, for at most `peer_timeout`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_connect(
    engine: Option<&ferry_engine_t>,
    address: *const c_char,
    secret: *const c_char,
    rank: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        give(rank, "rank", || {
            Ok(engine_of(engine)?
                .connect(text(address, "address")?.trim(), text(secret, "secret")?)?)
        })
    })
}
