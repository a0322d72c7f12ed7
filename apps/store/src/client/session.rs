//! A program's use of one epoch of a store, through a client of its own that can be fenced.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use yonder::{Error, ErrorKind, Result, error};

use super::StoreOptions;
use crate::board::Board;
use crate::change::Change;
use crate::chunks::Chunks;
use crate::cursors::Cursors;
use crate::manifest::{Design, Manifest};
use crate::registry::{Registry, User};
use crate::wire::Line;
use crate::{central, direct, sep};

/// Takes the index of a key, and its value if it has one.
pub type Found<'a> = &'a mut dyn FnMut(usize, Option<&[u8]>);

/// A design's side of a session. After `Busy` it is asked again, and `OutOfMemory` ends the call. Any other
/// error ends the session, and leaves what was half done to whoever fences it.
pub trait Engine: Send + Sync {
    fn get(&self, keys: &[&[u8]], found: Found) -> Result<()>;

    /// Whether `key` has a value, which is put in `value`. `None` leaves it to [`Self::get`].
    fn get_quickly(&self, _key: &[u8], _value: &mut Vec<u8>) -> Option<bool> {
        None
    }

    /// Gives each open change an outcome. No two have the same key.
    fn change(&self, changes: &mut [Change]) -> Result<()>;

    /// Gives back what it holds, at the end of a session that has had no failure.
    fn leave(&self) -> Result<()> {
        Ok(())
    }
}

/// What the designs whose clients touch memory start from.
pub struct Ground {
    pub registry: Registry,
    pub user: User,
    pub board: Arc<Board>,
    pub chunks: Chunks,
    pub cursors: Cursors,
    pub options: StoreOptions,
}

pub struct Session {
    pub engine: Box<dyn Engine>,
    pub manifest: Manifest,
    registry: Registry,
    is_broken: AtomicBool,
}

impl Session {
    pub fn join(registry: Registry, options: &StoreOptions) -> Result<Self> {
        let manifest = registry.existing_manifest()?;
        let Some(server) = manifest.server else {
            let trouble = manifest.trouble.as_deref().unwrap_or("it is recovering");
            return Err(error!(Busy, "{trouble}"));
        };
        let line = Line::new(registry.client.clone(), server);
        let engine: Box<dyn Engine> = match manifest.design {
            Design::Central => Box::new(central::Caller::new(line)?),
            Design::Sep => {
                Box::new(sep::Sep::new(Ground::new(&registry, &manifest, options)?, line)?)
            }
            Design::Direct => {
                let ground = Ground::new(&registry, &manifest, options)?;
                Box::new(direct::Direct::new(ground, manifest.trouble.clone())?)
            }
        };
        Ok(Self { engine, manifest, registry, is_broken: false.into() })
    }

    /// Whether the session can go on after this error.
    pub fn survives(&self, cause: &Error) -> bool {
        let is_mild = matches!(cause.kind(), ErrorKind::Busy | ErrorKind::OutOfMemory);
        let is_current = || {
            let now = self.registry.existing_manifest();
            now.is_ok_and(|now| (now.id, now.epoch) == (self.manifest.id, self.manifest.epoch))
        };
        let survives = is_mild && !cause.may_have_happened() && is_current();
        !self.is_broken.fetch_or(!survives, Relaxed) && survives
    }
}

impl Ground {
    fn new(registry: &Registry, manifest: &Manifest, options: &StoreOptions) -> Result<Self> {
        let board = Arc::new(Board::open(&registry.client, manifest)?);
        // A recovery frees the board before it lists the users, so it misses none that gets past this.
        let user = registry.enrol().and_then(|user| board.look().map(|()| user))?;
        let chunks = Chunks::new(registry.clone(), manifest.clone(), Some(board.clone()));
        let (registry, cursors) = (registry.clone(), Cursors::new(options.cursors));
        Ok(Self { registry, user, board, chunks, cursors, options: options.clone() })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let client = self.registry.client.with_timeout(std::time::Duration::from_secs(1));
        if self.manifest.design != Design::Central && !*self.is_broken.get_mut() {
            // Otherwise the server does that, once it has fenced this client.
            let left = self.engine.leave().and_then(|()| client.settle());
            let _ = left.and_then(|()| self.registry.strike_off(client.id()));
        }
    }
}
