//! How a daemon joins an attached client's pipe to one on a trunk.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Haste, Pipe, Sink};
use crate::traffic::Toll;

/// Passes records both ways until either pipe closes or this is dropped, and then closes both. The
/// client still gets all that the peer had sent.
pub struct Relay([Arc<Half>; 2]);

/// Takes from one pipe, and sends on the other.
struct Half {
    to: Mutex<Option<Pipe>>,
    twin: Mutex<Weak<Half>>,
    toll: Arc<Toll>,
    is_outward: bool,
}

impl Relay {
    /// Joins a client's rings to a pipe on a trunk.
    pub fn start(client: Pipe, peer: Pipe, toll: Toll) -> Self {
        let toll = Arc::new(toll);
        client.trunk.outlet.get_or_init(|| (peer.trunk.clone(), toll.clone()));
        let ends = [&peer, &client].map(|pipe| (pipe.trunk.clone(), pipe.id));
        let halves = [(client, false), (peer, true)].map(|(to, is_outward)| {
            to.trunk.relays.fetch_add(1, Relaxed);
            Arc::new(Half {
                to: Mutex::new(Some(to)),
                twin: Mutex::default(),
                toll: toll.clone(),
                is_outward,
            })
        });
        *halves[0].twin.lock() = Arc::downgrade(&halves[1]);
        *halves[1].twin.lock() = Arc::downgrade(&halves[0]);
        for (half, (trunk, id)) in halves.iter().zip(ends) {
            trunk.listen(id, Arc::downgrade(half) as Weak<dyn Sink>);
        }
        Self(halves)
    }

    /// Whether it still passes records.
    pub fn is_open(&self) -> bool {
        self.0[0].to.lock().is_some()
    }

    /// Passes on what the client has left in its ring, as far as there is room.
    pub fn drain(&self) {
        let rings = self.0[0].to.lock().as_ref().map(|pipe| pipe.trunk.clone());
        // The rounds are bounded, because the client may still be writing.
        let _ = (0..32).all(|_| rings.as_ref().is_some_and(|rings| rings.poll_in_turn()));
    }
}

impl Half {
    fn hang_up(&self) {
        let pipe = self.to.lock().take();
        if let Some(pipe) = pipe {
            pipe.trunk.relays.fetch_sub(1, Relaxed);
        }
    }
}

impl Sink for Half {
    fn deliver(&self, record: &[u8], more: bool) {
        if let Some(to) = &*self.to.lock() {
            self.toll.charge(self.is_outward, record.len() as u64);
            to.send(&[record], if more { Haste::Soon } else { Haste::Now });
        }
    }

    fn closed(&self) {
        match self.is_outward {
            true => self.hang_up(),
            // The peer's last records may still wait for room in the client's ring.
            false => self.to.lock().iter().for_each(|client| client.trunk.close_when_sent()),
        }
        let twin = self.twin.lock().upgrade();
        twin.inspect(|twin| twin.hang_up());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.iter().for_each(|half| half.hang_up());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::{Duration, Instant};

    use super::*;
    use crate::engine::Engine;
    use crate::traffic::Meter;

    /// Passes on each record, and then `None`.
    struct Reader(mpsc::Sender<Option<Vec<u8>>>);

    impl Sink for Reader {
        fn deliver(&self, record: &[u8], _: bool) {
            self.0.send(Some(record.into())).unwrap();
        }

        fn closed(&self) {
            self.0.send(None).unwrap();
        }
    }

    #[test]
    fn a_slow_client_gets_all_that_its_peer_sent_before_closing() {
        // Several times what the client's ring holds.
        const RECORDS: u32 = 2000;
        const PATIENCE: Duration = Duration::from_secs(60);
        let engine = Engine::start().unwrap();
        let [[client, near], [far, peer]] = [(); 2].map(|()| {
            let [one, other] = crate::pipe::pair().unwrap();
            [(one, true), (other, false)]
                .map(|(fds, side)| Pipe::of_rings(&engine, fds, side).unwrap())
        });
        let outlet = far.trunk.clone();
        let meter = Arc::new(Meter::new(Arc::default()));
        let relay = Relay::start(near, far, Toll { meter, governor: None, is_caller: true });
        let await_that = |holds: &dyn Fn() -> bool| {
            let start = Instant::now();
            while !holds() {
                assert!(start.elapsed() < PATIENCE);
                std::thread::sleep(Duration::from_millis(1));
            }
        };

        let idle: Arc<dyn Sink> = Arc::new(Reader(mpsc::channel().0));
        peer.listen(Arc::downgrade(&idle));
        drop(idle);
        (0..RECORDS).for_each(|number| peer.send(&[&number.to_le_bytes()], Haste::Now));
        await_that(&|| peer.trunk.progress().0 == peer.trunk.progress().1);
        drop(peer);
        await_that(&|| outlet.is_broken() && relay.0[1].to.lock().is_none());

        let (sender, records) = mpsc::channel();
        let reader: Arc<dyn Sink> = Arc::new(Reader(sender));
        client.listen(Arc::downgrade(&reader));
        let got = std::iter::from_fn(|| records.recv_timeout(PATIENCE).unwrap());
        assert!(got.eq((0..RECORDS).map(u32::to_le_bytes)));
        await_that(&|| !relay.is_open());
    }
}
