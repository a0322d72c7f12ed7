//! The operator's hold on a cache. Servers use it too, to take their share and to leave.

mod ask;
mod balance;
mod plan;
mod status;

use std::fmt;
use std::time::{Duration, Instant};

use yonder::{Client, ErrorKind, Result, error};

pub use self::status::{PartitionStatus, ServerState, ServerStatus, Status};
use crate::cluster::ServerId;
use crate::cluster::directory::{Directory, Roster, ServerRecord};
use crate::cluster::map::{self, Entry, Role};
use crate::cluster::wire::{Order, Reason};

/// How long a task may go on failing. Dead servers' leases end meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_LOSSES: usize = 8;
const RETRY: Duration = Duration::from_millis(10);

/// A running cache, as its operator sees it. A server is named by its node, or by its address.
#[derive(Clone)]
pub struct Cache {
    client: Client,
    name: String,
    directory: Directory,
}

/// A move that has ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Moved {
    /// The partition's number.
    pub partition: usize,
    /// The node of the server that had it.
    pub from: String,
    /// The node of the server that has it.
    pub to: String,
}

impl fmt::Display for Moved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "moved partition {} from {} to {}", self.partition, self.from, self.to)
    }
}

/// What a task does next.
enum Next {
    Move {
        partition: usize,
        to: ServerId,
        reason: Reason,
    },
    Wait(&'static str),
    /// A server is at work on a move, which has a deadline of its own.
    Watch,
    Done,
}

impl Cache {
    /// The tenant's cache of that name. This asks nobody.
    pub fn open(client: &Client, name: &str) -> Result<Self> {
        let directory = Directory::new(client, name)?;
        Ok(Self { client: client.clone(), name: name.into(), directory })
    }

    /// Moves a partition to a server, which is then no longer drained. It returns once the old one is
    /// not needed for it, or with `None` if the partition was there already.
    pub fn move_partition(&self, partition: usize, to: &str) -> Result<Option<Moved>> {
        let roster = self.roster()?;
        let (count, servers) = (roster.map.len(), self.servers_at(&roster, to)?);
        let Some(entry) = roster.map.get(partition) else {
            return Err(error!(
                OutOfRange,
                "there is no partition {partition}: the cache has {count}, from 0 on"
            ));
        };
        let rank =
            |it: &&ServerRecord| (it.id != entry.owner, it.role, map::share(&roster.map, it.id));
        let target = servers.into_iter().min_by_key(rank).ok_or_else(|| self.nobody())?;
        match target.role {
            Role::Active => {}
            Role::Drained => self.ask(target, &Order::Become(Role::Active))?,
            Role::Leaving => return Err(error!(Refused, "the server at {to:?} is leaving")),
        }
        let (mut moved, to) = (None, target.id);
        self.pursue(&mut |it| moved = Some(it.clone()), |roster, _| {
            match roster.map.get(partition) {
                _ if roster.server(to).is_none() => {
                    Err(error!(Unreachable, "the target has left the cache"))
                }
                Some(&entry) if entry == Entry { owner: to, next: None } => Ok(Next::Done),
                _ => Ok(Next::Move { partition, to, reason: Reason::Asked }),
            }
        })?;
        self.sync().map(|()| moved)
    }

    /// Moves every partition off the servers of a node, and returns once they can be stopped with no
    /// loss. They go on forwarding, and get no partitions until one is moved to them.
    pub fn drain(&self, node: &str, mut on_move: impl FnMut(&Moved)) -> Result<()> {
        let roster = self.roster()?;
        let servers = self.servers_at(&roster, node)?;
        let ids: Vec<_> = servers.iter().map(|server| server.id).collect();
        if !roster.servers.iter().any(|it| it.role == Role::Active && !ids.contains(&it.id)) {
            return Err(error!(
                Refused,
                "no other server can take the partitions of {node:?}; start one first"
            ));
        }
        servers
            .iter()
            .try_for_each(|server| self.ask::<()>(server, &Order::Become(Role::Drained)))?;
        match self.empty(&ids, Role::Active, &mut on_move)? {
            true => Ok(()),
            false => {
                Err(error!(Refused, "no other server is left to take the partitions of {node:?}"))
            }
        }
    }

    /// Moves the partitions of some servers to others, whose role is `worst` or better. False if there are none.
    pub(crate) fn empty(
        &self,
        ids: &[ServerId],
        worst: Role,
        on_move: &mut dyn FnMut(&Moved),
    ) -> Result<bool> {
        let (mut has_takers, mut loss) = (true, Ok(()));
        let mut plan = |roster: &Roster, shunned: &[ServerId]| {
            let mut takers = roster.candidates();
            takers.retain(|it| it.role <= worst && !ids.contains(&it.id));
            if takers.iter().any(|it| !shunned.contains(&it.id)) {
                takers.retain(|it| !shunned.contains(&it.id));
            }
            let is_movable = |entry: &Entry| entry.next.is_none() && ids.contains(&entry.owner);
            let Some(partition) = any_partition(roster, is_movable) else {
                return Ok(self.await_moves(roster, ids));
            };
            let taker = map::neediest(&roster.map, &takers);
            let reason = if worst == Role::Active { Reason::Asked } else { Reason::Forced };
            has_takers = taker.is_some();
            Ok(taker.map_or(Next::Done, |it| Next::Move { partition, to: it.id, reason }))
        };
        // The loss of one partition is no reason to give up the others.
        for _ in 0..MOST_LOSSES {
            match self.pursue(on_move, &mut plan) {
                Err(cause) if cause.kind() == ErrorKind::Refused => loss = Err(cause),
                outcome => {
                    outcome?;
                    break;
                }
            }
        }
        self.sync().and(loss).map(|()| has_takers)
    }

    /// Waits for servers that own nothing, until no partition is coming or still being pulled.
    fn await_moves(&self, roster: &Roster, ids: &[ServerId]) -> Next {
        for server in roster.servers.iter().filter(|it| ids.contains(&it.id)) {
            match self.report(server) {
                Ok(report) if report.moves > 0 => return Next::Watch,
                Ok(_) => {}
                Err(_) => return Next::Wait("the server does not answer"),
            }
        }
        let names =
            |it: &Entry| ids.contains(&it.owner) || it.next.is_some_and(|id| ids.contains(&id));
        if roster.map.iter().any(names) { Next::Wait("a move has not ended") } else { Next::Done }
    }

    /// Moves partitions to a server, until it has a share in step with its memory.
    pub(crate) fn take_share(&self, id: ServerId, on_move: &mut dyn FnMut(&Moved)) -> Result<()> {
        self.pursue(on_move, |roster, _| {
            let givers = map::givers(&roster.map, &roster.candidates(), id);
            if givers.is_empty() {
                return Ok(Next::Done);
            }
            let chosen =
                any_partition(roster, |it| it.next.is_none() && givers.contains(&it.owner));
            let step = |partition| Next::Move { partition, to: id, reason: Reason::Share };
            Ok(chosen.map_or(Next::Wait("a move has not ended"), step))
        })
    }

    /// Does what `plan` says of each fresh roster, and of the targets that have failed. A step that
    /// fails is planned again, for a while, unless it may have lost a partition.
    fn pursue(
        &self,
        on_move: &mut dyn FnMut(&Moved),
        mut plan: impl FnMut(&Roster, &[ServerId]) -> Result<Next>,
    ) -> Result<()> {
        let (mut failing_since, mut pause, mut shunned) = (None, RETRY, vec![]);
        loop {
            let roster = self.roster()?;
            let step = match plan(&roster, &shunned)? {
                Next::Done => return Ok(()),
                Next::Wait(reason) => Err(error!(Busy, "{reason}")),
                Next::Watch => Ok(None),
                Next::Move { partition, to, reason } => {
                    let moved = self.try_move(&roster, partition, to, reason);
                    let blames_it =
                        moved.as_ref().is_err_and(|it| it.kind() == ErrorKind::Unreachable);
                    shunned.extend(blames_it.then_some(to));
                    moved.map(Some)
                }
            };
            match step {
                Ok(Some(moved)) => {
                    on_move(&moved);
                    (failing_since, pause) = (None, RETRY);
                    continue;
                }
                Ok(None) => failing_since = None,
                Err(cause) if cause.kind() == ErrorKind::Refused => return Err(cause),
                Err(cause)
                    if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE =>
                {
                    return Err(cause);
                }
                Err(_) => {}
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(20 * RETRY);
        }
    }

    fn try_move(
        &self,
        roster: &Roster,
        partition: usize,
        to: ServerId,
        reason: Reason,
    ) -> Result<Moved> {
        let owner = roster.map.get(partition).and_then(|entry| roster.server(entry.owner));
        let (Some(source), Some(target)) = (owner, roster.server(to)) else {
            return Err(error!(Busy, "partition {partition} has no owner at the moment"));
        };
        let (from, onto) = (&source.node, &target.node);
        self.ask::<()>(source, &Order::Move { partition, to, reason }).map_err(|cause| {
            cause.context(format_args!(
                "cannot move partition {partition} from {from:?} to {onto:?}"
            ))
        })?;
        Ok(Moved { partition, from: from.clone(), to: onto.clone() })
    }

    /// Has every server that answers read the map, so that none forwards to an old owner.
    fn sync(&self) -> Result<()> {
        let roster = self.directory.read()?;
        self.ask_all::<()>(&roster, &Order::Sync(roster.version));
        Ok(())
    }

    fn roster(&self) -> Result<Roster> {
        let roster = self.directory.read()?;
        if roster.servers.is_empty() { Err(self.nobody()) } else { Ok(roster) }
    }

    fn nobody(&self) -> yonder::Error {
        error!(
            NotFound,
            "no server of cache {:?} is running; `yonder cache serve` starts one", self.name
        )
    }

    fn servers_at<'a>(&self, roster: &'a Roster, place: &str) -> Result<Vec<&'a ServerRecord>> {
        let found: Vec<_> =
            roster.servers.iter().filter(|it| it.node == place || it.address == place).collect();
        if found.is_empty() {
            let nodes: Vec<_> = roster.servers.iter().map(|server| &server.node).collect();
            return Err(error!(
                NotFound,
                "cache {:?} has no server on {place:.200?}, only on {nodes:?}", self.name
            ));
        }
        Ok(found)
    }
}

/// At random, so that one which is busy blocks no other, and tasks seldom want the same.
fn any_partition(roster: &Roster, is_wanted: impl Fn(&Entry) -> bool) -> Option<usize> {
    let wanted = (0..roster.map.len()).filter(|&number| is_wanted(&roster.map[number]));
    fastrand::choice(wanted.collect::<Vec<_>>())
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("name", &self.name).finish()
    }
}
