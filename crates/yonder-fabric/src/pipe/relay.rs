//! How a daemon joins an attached client's pipe to one on a trunk.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Haste, Pipe, Sink};
use crate::traffic::Toll;

/// Passes records both ways until either pipe closes or this is dropped, and then closes both.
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
        self.hang_up();
        let twin = self.twin.lock().upgrade();
        twin.inspect(|twin| twin.hang_up());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.iter().for_each(|half| half.hang_up());
    }
}
