//! The thread that runs the directory. It saves changes before it sends what relies on them, and
//! what arrives meanwhile shares the next save.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use yonder_fabric::{Context, Error, ErrorKind, Result};

use super::{Action, Change, Server};
use crate::protocol::{Connection, DirectoryRequest, Member, Notice, RecordRequest, Reply};

const TICK: Duration = Duration::from_millis(250);
/// Heartbeats wait for the save before them, so that is kept short.
const BYTES_A_SAVE: usize = 1 << 20;
const BYTES_A_WORD: usize = 1 << 10;

/// Where the directory is saved.
pub trait Store: Send {
    /// `server` already has the changes. After an error the store has ended, or else its next save
    /// makes up for this one.
    fn save(&mut self, changes: &[Change], server: &Server) -> Result<()>;

    /// Ends the store unless it is sure that no other node has taken over. A save does that too.
    fn confirm(&mut self);

    /// Whether another node may be serving by now.
    fn has_ended(&self) -> bool;
}

/// What happens on members' connections.
pub enum Word {
    Join { connection: Arc<Connection>, number: u64, member: Box<Member>, epoch: Option<u64> },
    Ask { connection: u64, number: u64, request: DirectoryRequest },
    Notice(u64, Notice),
    Closed(u64),
    Stop,
}

pub type Desk = mpsc::Sender<Word>;

/// Serves until it is dropped, or its store ends.
pub struct Host {
    desk: Desk,
    /// Ends with whether the server has resigned.
    thread: Option<JoinHandle<bool>>,
}

struct Running {
    server: Server,
    store: Box<dyn Store>,
    connections: HashMap<u64, Arc<Connection>>,
    /// Why some changes are not saved.
    failure: Option<Error>,
}

impl Word {
    fn weight(&self) -> usize {
        match self {
            Self::Ask { request: DirectoryRequest::Records(_, about), .. } => {
                BYTES_A_WORD + about.bytes()
            }
            _ => BYTES_A_WORD,
        }
    }
}

impl Host {
    pub fn start(server: Server, store: impl Store + 'static) -> Result<Self> {
        let (desk, inbox) = mpsc::channel();
        let (connections, failure) = Default::default();
        let running = Running { server, store: Box::new(store), connections, failure };
        let thread = std::thread::Builder::new().name("yonder-directory".into());
        let thread = thread.spawn(move || running.run(&inbox)).context("cannot start a thread")?;
        Ok(Self { desk, thread: Some(thread) })
    }

    /// Where to send words, while it serves.
    pub fn desk(&self) -> Option<Desk> {
        self.thread.as_ref().filter(|thread| !thread.is_finished()).map(|_| self.desk.clone())
    }

    /// Ends it, and says whether it had resigned.
    pub fn stop(&mut self) -> bool {
        let _ = self.desk.send(Word::Stop);
        self.thread.take().is_some_and(|thread| thread.join().unwrap_or(false))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Running {
    fn run(mut self, inbox: &mpsc::Receiver<Word>) -> bool {
        let (mut next_tick, mut stopping, mut resigned) = (Instant::now(), false, false);
        while !stopping && !resigned {
            let first = inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now()));
            let mut bytes = 0;
            for word in first.into_iter().chain(inbox.try_iter()) {
                stopping |= matches!(word, Word::Stop);
                bytes += word.weight();
                self.hear(word);
                if bytes >= BYTES_A_SAVE {
                    break;
                }
            }
            let is_tick = Instant::now() >= next_tick;
            if is_tick {
                next_tick = Instant::now() + TICK;
                self.server.tick(Instant::now());
            }
            let actions = self.save(is_tick);
            if self.store.has_ended() {
                break;
            }
            resigned = actions.iter().any(|action| matches!(action, Action::Resign));
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
        // The members then look for a successor, so the seat must be free first.
        drop(self.store);
        let late = inbox.try_iter().filter_map(|word| match word {
            Word::Join { connection, .. } => Some(connection),
            _ => None,
        });
        self.connections.into_values().chain(late).for_each(|connection| connection.close());
        resigned
    }

    fn hear(&mut self, word: Word) {
        let now = Instant::now();
        match word {
            Word::Join { connection, number, member, epoch } => {
                self.server.join(connection.id(), number, *member, epoch, now);
                self.connections.insert(connection.id(), connection);
            }
            Word::Ask { connection, number, request } => {
                if let DirectoryRequest::Records(_, about) = &request
                    && !matches!(about, RecordRequest::Renew(_))
                    && let Some(failure) = &self.failure
                {
                    let reply = Err(failure.clone());
                    return self.carry_out(Action::Answer { connection, number, reply });
                }
                self.server.request(connection, number, request, now);
            }
            Word::Notice(connection, notice) => self.server.notice(connection, notice, now),
            Word::Closed(connection) => {
                self.server.closed(connection, now);
                self.connections.remove(&connection);
            }
            Word::Stop => {}
        }
    }

    /// Saves what the server has changed, and returns its other actions.
    fn save(&mut self, is_tick: bool) -> Vec<Action> {
        let (mut changes, mut actions) = (vec![], vec![]);
        for action in self.server.take_actions() {
            match action {
                Action::Save(change) => changes.push(change),
                other => actions.push(other),
            }
        }
        let is_due = if self.failure.is_some() { is_tick } else { !changes.is_empty() };
        if is_due {
            let failure = self.store.save(&changes, &self.server).context("the directory").err();
            match (&self.failure, &failure) {
                (None, Some(cause)) => tracing::error!(%cause, "cannot save the directory"),
                (Some(_), None) => tracing::info!("the directory is saved again"),
                _ => {}
            }
            self.failure = failure;
        } else if actions.iter().any(Action::must_be_current) {
            self.store.confirm();
        }
        // Members and names go on, or a full disk would be an outage. Records promise more.
        for action in &mut actions {
            if let (Action::Answer { reply, .. }, Some(failure)) = (action, &self.failure)
                && matches!(reply, Ok(Reply::Written(_) | Reply::Records(_) | Reply::Changes(_)))
            {
                *reply = Err(failure.clone().uncertain(true));
            }
        }
        actions
    }

    fn carry_out(&self, action: Action) {
        let to = |id| self.connections.get(&id);
        match action {
            Action::Answer { connection, number, reply } => {
                to(connection).inspect(|to| to.answer(number, reply))
            }
            Action::Tell(id, notice) => to(id).inspect(|to| to.tell(notice)),
            Action::Close(id) => to(id).inspect(|to| to.close()),
            Action::Save(_) | Action::Resign => None,
        };
    }
}

impl Action {
    /// Whether this would be wrong from a server that has been deposed and has yet to notice.
    pub fn must_be_current(&self) -> bool {
        match self {
            Action::Answer { reply: Ok(reply), .. } => {
                matches!(reply, Reply::Written(_) | Reply::Records(_) | Reply::Flag(false))
            }
            Action::Answer { reply: Err(no), .. } => {
                matches!(no.kind(), ErrorKind::Conflict | ErrorKind::Stale)
            }
            _ => false,
        }
    }
}
