//! What an eavesdropper sees.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

/// Passes bytes between two connections until both have ended, and returns all that came from each.
pub fn record_relay(dialer: &TcpStream, listener: &TcpStream) -> [Vec<u8>; 2] {
    let pass_on = |mut from: &TcpStream, mut to: &TcpStream| {
        let (mut all, mut piece) = (Vec::new(), [0; 4096]);
        while let Ok(len @ 1..) = from.read(&mut piece) {
            all.extend(&piece[..len]);
            let _ = to.write_all(&piece[..len]);
        }
        let _ = to.shutdown(Shutdown::Write);
        all
    };
    std::thread::scope(|scope| {
        let back = scope.spawn(|| pass_on(listener, dialer));
        [pass_on(dialer, listener), back.join().unwrap()]
    })
}
