//! A TCP proxy on loopback, whose connections a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

/// Passes connections on to one address until it is dropped.
pub struct Proxy {
    listener: TcpListener,
    pairs: Arc<Mutex<Vec<Arc<Pair>>>>,
    acceptor: Option<JoinHandle<()>>,
}

struct Pair {
    /// The caller's, and the target's.
    sockets: [TcpStream; 2],
    drops_replies: AtomicBool,
    has_ended: AtomicBool,
}

impl Proxy {
    pub fn to(target: &str) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
        let pairs = Arc::<Mutex<Vec<_>>>::default();
        let (callers, known) = (listener.try_clone().unwrap(), pairs.clone());
        let acceptor = thread::spawn(move || {
            for caller in callers.incoming().map_while(Result::ok) {
                let Ok(callee) = TcpStream::connect(&target) else { continue };
                known.lock().unwrap().push(Pair::start([caller, callee]));
            }
        });
        Self { listener, pairs, acceptor: Some(acceptor) }
    }

    pub fn address(&self) -> String {
        self.listener.local_addr().unwrap().to_string()
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.open().len()
    }

    /// From now on, the callers that are connected hear nothing.
    pub fn drop_replies(&self) {
        self.open().iter().for_each(|pair| pair.drops_replies.store(true, SeqCst));
    }

    /// Resets the open connections that `chosen` picks by their age, the oldest being 0.
    pub fn reset(&self, chosen: impl Fn(usize) -> bool) {
        let pairs = self.open().into_iter().enumerate();
        pairs.filter(|(index, _)| chosen(*index)).for_each(|(_, pair)| pair.reset());
        self.open();
    }

    /// Forgets the others, which closes their sockets.
    fn open(&self) -> Vec<Arc<Pair>> {
        let mut pairs = self.pairs.lock().unwrap();
        pairs.retain(|pair| !pair.has_ended.load(SeqCst));
        pairs.clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Read);
        self.acceptor.take().map(JoinHandle::join);
        self.reset(|_| true);
    }
}

impl Pair {
    fn start(sockets: [TcpStream; 2]) -> Arc<Self> {
        sockets.iter().for_each(|socket| drop(socket.set_nodelay(true)));
        let pair = Arc::new(Self { sockets, drops_replies: false.into(), has_ended: false.into() });
        for (from, pair) in [pair.clone(), pair.clone()].into_iter().enumerate() {
            thread::spawn(move || pair.pump(from));
        }
        pair
    }

    fn pump(&self, from: usize) {
        let (mut source, mut sink) = (&self.sockets[from], &self.sockets[1 - from]);
        let mut bytes = vec![0; 1 << 16];
        while let Ok(len @ 1..) = source.read(&mut bytes) {
            let is_dropped = from == 1 && self.drops_replies.load(SeqCst);
            if self.has_ended.load(SeqCst)
                || (!is_dropped && sink.write_all(&bytes[..len]).is_err())
            {
                break;
            }
        }
        if !self.has_ended.swap(true, SeqCst) {
            self.sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
    }

    /// Ends the pumps without a word to either side. Closing then sends RST in place of FIN.
    fn reset(&self) {
        self.has_ended.store(true, SeqCst);
        for socket in &self.sockets {
            set_socket_linger(socket, Some(Duration::ZERO)).unwrap();
            let _ = socket.shutdown(Shutdown::Read);
        }
    }
}
