//! A put and a get on a socket with nothing on top: one connection, which both ends poll.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use nix::sys::socket::{setsockopt, sockopt};

use crate::bare::Swap;

/// What a request and its acknowledgement take at least.
const REQUEST: usize = 24;
const ACKNOWLEDGEMENT: usize = 16;

pub struct Socket {
    stream: TcpStream,
    /// Room for a request, and then the data.
    buffer: Vec<u8>,
}

impl Socket {
    pub fn connect(rank: usize, len: usize, swap: Swap<'_>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = swap(&listener.local_addr().unwrap().port().to_ne_bytes());
        let port = u16::from_ne_bytes(port.try_into().unwrap());
        let stream = match rank {
            0 => TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(),
            _ => listener.accept().unwrap().0,
        };
        stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true)).unwrap();
        // As the engine does within a host.
        setsockopt(&stream, sockopt::TcpCongestion, &"reno".into()).unwrap();
        // A page apart, so that the data is aligned as the engine's is.
        Self { stream, buffer: vec![0; 4096 + len] }
    }

    pub fn data(&mut self) -> &mut [u8] {
        &mut self.buffer[4096..]
    }

    /// One end's part in a put or a get. Each direction is a single write.
    pub fn transfer(&mut self, is_origin: bool, is_put: bool) {
        let end = |has_data| if has_data { self.buffer.len() } else { 4096 };
        let (there, back) = (4096 - REQUEST..end(is_put), 4096 - ACKNOWLEDGEMENT..end(!is_put));
        for (mut range, is_writer) in [(there, is_origin), (back, !is_origin)] {
            while !range.is_empty() {
                let bytes = &mut self.buffer[range.clone()];
                match if is_writer { self.stream.write(bytes) } else { self.stream.read(bytes) } {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Ok(0) => panic!("the other rank has gone"),
                    moved => range.start += moved.unwrap(),
                }
            }
        }
    }
}
