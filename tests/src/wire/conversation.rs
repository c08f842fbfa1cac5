//! A real TCP connection whose two ends are both played by the test.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::frame::{Request, answer};
use crate::PATIENCE;

/// Each write has arrived before the next begins, so no two share a segment.
pub struct Conversation {
    client: TcpStream,
    broker: TcpStream,
}

impl Conversation {
    pub(super) fn new(client: TcpStream, broker: TcpStream) -> Self {
        for stream in [&client, &broker] {
            stream.set_nodelay(true).expect("a TCP socket");
            stream.set_read_timeout(Some(PATIENCE)).expect("a socket");
        }
        Self { client, broker }
    }

    pub fn client_address(&self) -> SocketAddr {
        self.client.local_addr().expect("a connected socket")
    }

    /// From the client to the broker.
    pub fn send(&self, bytes: &[u8]) {
        transfer(&self.client, &self.broker, bytes);
    }

    /// From the broker to the client.
    pub fn reply(&self, bytes: &[u8]) {
        transfer(&self.broker, &self.client, bytes);
    }

    /// A request and its answer.
    pub fn call(&self, request: &Request, correlation_id: i32) {
        self.send(&request.frame(correlation_id));
        self.reply(&answer(correlation_id));
    }

    /// Ends the connection from the broker's side.
    pub fn hang_up(mut self) {
        drop(self.broker);
        assert!(
            matches!(self.client.read(&mut [0]), Ok(0)),
            "no orderly close"
        );
    }
}

fn transfer(mut from: &TcpStream, mut to: &TcpStream, bytes: &[u8]) {
    // A piece fits in the socket buffers, so one thread can both write and read it.
    for piece in bytes.chunks(32 << 10) {
        from.write_all(piece).expect("cannot write");
        to.read_exact(&mut vec![0; piece.len()])
            .expect("cannot read");
    }
}
