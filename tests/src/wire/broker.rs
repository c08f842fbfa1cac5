//! A broker that does what a closure tells it.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};

use socket2::SockRef;

use super::frame::{EMPTY_BODY, PRODUCE};

/// A request frame without its size.
#[derive(Clone, Copy)]
pub struct Received<'a>(&'a [u8]);

impl Received<'_> {
    pub fn key(self) -> i16 {
        self.int16(0)
    }

    /// The reply of a healthy broker: an answer, unless this is a Produce v3-8 with `acks=0`.
    pub fn usual_reply(self) -> Reply {
        if self.key() == PRODUCE {
            let client_id = usize::try_from(self.int16(8)).unwrap_or(0);
            if self.int16(12 + client_id) == 0 {
                return Reply::Silence;
            }
        }
        Reply::Answer(EMPTY_BODY)
    }

    fn int16(self, at: usize) -> i16 {
        i16::from_be_bytes([self.0[at], self.0[at + 1]])
    }
}

pub enum Reply {
    /// A response with the request's correlation id and this body.
    Answer(&'static [u8]),
    Silence,
    Close,
}

/// Serves each connection on a thread. Dropping it closes them all.
pub struct ScriptedBroker {
    listener: Arc<TcpListener>,
    connections: Arc<Mutex<Vec<Weak<TcpStream>>>>,
    acceptor: Option<JoinHandle<()>>,
}

impl ScriptedBroker {
    pub fn answering(listener: TcpListener) -> Self {
        Self::start(listener, |request| request.usual_reply())
    }

    pub fn start(
        listener: TcpListener,
        script: impl Fn(Received<'_>) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = Arc::new(listener);
        let connections = Arc::new(Mutex::new(Vec::new()));
        let (accepting, accepted) = (listener.clone(), connections.clone());
        let script = Arc::new(script);
        let acceptor = thread::spawn(move || {
            while let Ok((stream, _)) = accepting.accept() {
                let (stream, script) = (Arc::new(stream), script.clone());
                accepted.lock().unwrap().push(Arc::downgrade(&stream));
                // An error here is the client hanging up.
                thread::spawn(move || serve(&stream, &*script));
            }
        });
        Self {
            listener,
            connections,
            acceptor: Some(acceptor),
        }
    }
}

impl Drop for ScriptedBroker {
    fn drop(&mut self) {
        // On Linux this makes a blocked `accept` fail.
        let _ = SockRef::from(&*self.listener).shutdown(Shutdown::Both);
        let _ = self.acceptor.take().map(JoinHandle::join);
        let connections = self.connections.lock().unwrap();
        for stream in connections.iter().filter_map(Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

fn serve(stream: &TcpStream, script: &impl Fn(Received<'_>) -> Reply) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input = BufReader::with_capacity(1 << 16, stream);
    let mut output = BufWriter::with_capacity(1 << 16, stream);
    let mut frame = Vec::new();
    loop {
        // Requests that came together are answered together.
        if input.buffer().is_empty() {
            output.flush()?;
        }
        let mut size = [0; 4];
        input.read_exact(&mut size)?;
        frame.resize(u32::from_be_bytes(size) as usize, 0);
        input.read_exact(&mut frame)?;
        match script(Received(&frame)) {
            Reply::Answer(body) => {
                output.write_all(&(body.len() as u32 + 4).to_be_bytes())?;
                output.write_all(&frame[4..8])?;
                output.write_all(body)?;
            }
            Reply::Silence => {}
            Reply::Close => return output.flush(),
        }
    }
}
