//! Serving one epoch: answering calls, and collecting garbage.

use std::sync::Arc;

use yonder::{ClientId, ErrorKind, Result, Service};

use super::Heap;
use crate::board::Board;
use crate::central::Coordinator;
use crate::change::{Change, Progress};
use crate::client::check;
use crate::direct::board::Layout;
use crate::registry::Registry;
use crate::sep::Metadata;
use crate::wire::{Changed, Counts, Request, decode, encode, nonsense};

pub struct Epoch {
    /// On a client of this epoch's own, which the next fences.
    pub registry: Registry,
    pub service: Service,
    pub board: Board,
    pub heap: Arc<Heap>,
    pub role: Role,
    /// The users of earlier epochs that could not be fenced yet.
    pub unfenced: Vec<ClientId>,
}

pub enum Role {
    Sep(Metadata),
    Central(Coordinator),
    Direct,
}

impl Epoch {
    /// Returns when the service is closed, or its client has ended.
    pub fn answer_calls(&self) {
        loop {
            match self.service.receive() {
                Ok(request) => {
                    let reply = self.answer(request.sender(), request.bytes());
                    let reply = reply.unwrap_or_else(|cause| encode(&Err::<(), _>(cause), &[]));
                    step!("answer");
                    let _ = request.reply(&reply);
                }
                Err(cause) if cause.kind() == ErrorKind::TimedOut => {}
                Err(_) => return,
            }
        }
    }

    fn answer(&self, client: ClientId, request: &[u8]) -> Result<Vec<u8>> {
        fn done(head: impl serde::Serialize) -> Vec<u8> {
            encode(&Result::<_>::Ok(head), &[])
        }
        let (request, parts) = decode::<Request>(request)?;
        self.heap.check().and_then(|()| self.board.check()).map_err(|it| it.uncertain(false))?;
        match (&self.role, request, &parts[..]) {
            (_, Request::Counts, _) => self.counts().map(done),
            (Role::Sep(metadata), Request::Look, keys) => Ok(done(metadata.look(keys))),
            (Role::Sep(metadata), Request::Reserve, [key]) => {
                metadata.reserve(client, key).map(done)
            }
            (Role::Sep(metadata), Request::Exchange(news), keys) => {
                metadata.exchange(client, &news, keys).map(done)
            }
            (Role::Central(coordinator), Request::Get, keys) => {
                coordinator.get(keys).inspect_err(|cause| self.heap.fail(cause))
            }
            (Role::Central(coordinator), Request::Change(progress), parts) => {
                let mut changes = changes(progress, parts)?;
                let outcome = coordinator.change(&mut changes, &self.board);
                let changed: Changed = (changes.iter().map(|it| it.progress).collect(), outcome);
                Ok(done(changed))
            }
            _ => Err(nonsense()),
        }
    }

    fn counts(&self) -> Result<Counts> {
        let keys = match &self.role {
            Role::Sep(metadata) => metadata.count(),
            Role::Central(coordinator) => coordinator.count(),
            Role::Direct => {
                let runs = Layout::read(&self.board.region)?.read_runs(&self.board.region)?;
                let capacity = self.heap.keeper.lock().manifest.capacity();
                let used = capacity.saturating_sub(runs.iter().map(|run| run.len()).sum());
                return Ok(Counts { keys: None, used });
            }
        };
        Ok(Counts { keys: Some(keys as u64), used: self.heap.used() })
    }

    pub fn collect(&self) -> Result<()> {
        match &self.role {
            Role::Sep(metadata) => metadata.collect(),
            Role::Central(coordinator) => coordinator.collect(),
            Role::Direct => Ok(()),
        }
    }
}

fn changes<'a>(progress: Vec<Progress>, parts: &[&'a [u8]]) -> Result<Vec<Change<'a>>> {
    let (pairs, mut keys) = (parts.as_chunks::<2>().0, std::collections::HashSet::new());
    let is_sound = pairs.len() == progress.len() && pairs.iter().all(|pair| keys.insert(pair[0]));
    let change = |(&[key, value], progress): (&[&'a [u8]; 2], Progress)| {
        (is_sound && progress.id != 0).then_some(()).ok_or_else(nonsense)?;
        check(key, value).map(|()| Change::new(key, value, progress))
    };
    is_sound.then_some(()).ok_or_else(nonsense)?;
    pairs.iter().zip(progress).map(change).collect()
}
