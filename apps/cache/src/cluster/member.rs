//! A server as a member of its cache: joining, following the directory, and joining again.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, RwLock};
use yonder::{Client, Result, error};

use super::arrivals::Expected;
use super::life::Life;
use super::map::Role;
use super::process::Process;
use super::steering::{check_count, has_other_servers};
use super::{ServerId, View};
use crate::shelf::Shelf;
use crate::{random, spawn};

const DEFAULT_PARTITIONS: usize = 128;
const TICK: Duration = Duration::from_millis(100);

pub struct Settings {
    pub name: String,
    pub address: String,
    pub partitions: Option<usize>,
    pub limit: usize,
    pub largest_item: usize,
    pub threads: usize,
    pub lease: Duration,
}

pub struct Member {
    pub settings: Settings,
    pub shelf: Shelf,
    pub(super) view: RwLock<Arc<View>>,
    /// Held while reading or writing the directory and acting on that, so that views never go back.
    pub(super) steering: Mutex<Role>,
    /// Held while a partition that has moved is put on the shelf.
    pub(super) moves: Mutex<Moves>,
    /// Arrivals and departures that have not been closed.
    pub(super) open_moves: AtomicUsize,
    pub(super) orders: AtomicUsize,
    pub(super) servers_have_changed: AtomicBool,
    has_news: (Mutex<bool>, Condvar),
    is_stopped: AtomicBool,
}

#[derive(Default)]
pub(super) struct Moves {
    /// Whose the partitions on the shelf are.
    pub me: ServerId,
    pub leaving: HashSet<usize>,
    /// A source that has timed out and tried again can make several for one partition.
    pub expected: Vec<Expected>,
    /// The tokens of the latest arrivals.
    pub installed: VecDeque<u64>,
}

impl Member {
    /// Returns once it has the partitions that nobody else had.
    pub fn join(client: &Client, settings: Settings) -> Result<Arc<Self>> {
        let life = Arc::new(Life::begin(client, &settings)?);
        let me = random();
        let mut first = View::new(me, life.clone(), life.directory.read()?, None);
        if remove_the_dead(&first, &Process::this())? {
            first = View::new(me, life.clone(), life.directory.read()?, Some(&first));
        }
        let current = Some(first.roster.map.len()).filter(|_| has_other_servers(&first.roster, me));
        let count = settings.partitions.or(current.filter(|&count| count > 0));
        let shelf =
            Shelf::new(count.unwrap_or(DEFAULT_PARTITIONS), settings.limit, settings.largest_item);
        check_count(&first, shelf.count())?;
        life.directory.enter(&life.record(me, Role::Active, &settings), &life.lease)?;
        let member = Arc::new(Self {
            settings,
            shelf,
            view: RwLock::new(Arc::new(first)),
            steering: Mutex::new(Role::Active),
            moves: Mutex::new(Moves { me, ..Moves::default() }),
            open_moves: 0.into(),
            orders: 0.into(),
            servers_have_changed: true.into(),
            has_news: Default::default(),
            is_stopped: false.into(),
        });
        member.start(&life).inspect_err(|_| member.stop())?;
        Ok(member)
    }

    fn start(self: &Arc<Self>, life: &Arc<Life>) -> Result<()> {
        self.steer()?;
        self.start_life(life)?;
        let (keeper, janitor) = (self.clone(), self.clone());
        spawn("steer", move || keeper.keep_up())?;
        spawn("tend", move || {
            while !janitor.is_stopped() {
                std::thread::sleep(Duration::from_secs(1));
                janitor.shelf.tend(Duration::from_millis(50));
            }
        })
        .map(drop)
    }

    fn start_life(self: &Arc<Self>, life: &Arc<Life>) -> Result<()> {
        let start = |name, work: fn(&Arc<Self>, &Arc<Life>)| {
            let (member, life) = (self.clone(), life.clone());
            spawn(name, move || work(&member, &life)).map(drop)
        };
        (0..self.settings.threads).try_for_each(|_| start("desk", Self::answer_calls))?;
        start("inbox", Self::receive_partitions)?;
        start("watch", Self::follow_records)
    }

    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    #[inline]
    pub fn may_serve(&self) -> bool {
        self.view.read().life.may_serve()
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    /// Gives up its partitions, which the other servers then restart empty.
    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        let life = self.view().life.clone();
        life.end();
        // If this fails, the lease runs out.
        let _ = life.lease.revoke();
        self.ring();
    }

    pub(super) fn ring(&self) {
        *self.has_news.0.lock() = true;
        self.has_news.1.notify_one();
    }

    fn follow_records(self: &Arc<Self>, life: &Arc<Life>) {
        let mut watch = None;
        while !life.is_over() {
            watch = watch.or_else(|| life.directory.watch().ok());
            match watch.as_mut().map(|watch| watch.wait(Duration::from_secs(2))) {
                Some(Ok(Some(change))) => {
                    let version = life.directory.map_version(&change);
                    self.servers_have_changed.fetch_or(version.is_none(), SeqCst);
                    self.ring();
                }
                Some(Ok(None)) => {}
                _ => std::thread::sleep(TICK),
            }
        }
    }

    fn keep_up(self: &Arc<Self>) {
        let (process, mut has_failed) = (Process::this(), false);
        while !self.is_stopped() {
            let mut has_news = self.has_news.0.lock();
            if !*has_news {
                self.has_news.1.wait_for(&mut has_news, TICK);
            }
            let is_due = std::mem::take(&mut *has_news) || has_failed;
            drop(has_news);
            let outcome = self.tick(&process, is_due);
            match (&outcome, has_failed) {
                _ if self.is_stopped() => {}
                (Err(cause), false) => tracing::warn!("out of step with the cache: {cause}"),
                (Ok(()), true) => tracing::info!("in step with the cache again"),
                _ => {}
            }
            has_failed = outcome.is_err();
        }
        // It may have begun a life while it was being stopped.
        self.stop();
    }

    fn tick(self: &Arc<Self>, process: &Process, is_due: bool) -> Result<()> {
        let (view, has_lost) = (self.view(), !self.shelf.take_lost().is_empty());
        if view.life.needs_successor() && !self.is_stopped() {
            return self.rejoin(&view).and_then(|()| self.steer());
        }
        view.probe();
        let is_waiting = view.lacks_a_connection() || self.is_overdue();
        let has_removed = remove_the_dead(&view, process)?;
        self.servers_have_changed.fetch_or(has_removed, SeqCst);
        if is_due || has_lost || is_waiting || has_removed { self.steer() } else { Ok(()) }
    }

    /// It keeps its partitions if its record has been there all along, and is otherwise a new server.
    fn rejoin(self: &Arc<Self>, old: &View) -> Result<()> {
        let life = Arc::new(Life::begin(&old.life.client.reconnect()?, &self.settings)?);
        let (role, mut me) = (self.steering.lock(), old.me);
        let roster = life.directory.read()?;
        // From here on the record may be under the new lease, which a failure revokes.
        old.life.end();
        if !life.directory.renew(&life.record(me, *role, &self.settings), &life.lease)? {
            tracing::warn!("the lease has ended, so this server joins again with no partitions");
            me = random();
            *self.moves.lock() = Moves { me, ..Moves::default() };
            (0..self.shelf.count()).for_each(|number| drop(self.shelf.swap(number, None)));
            life.directory.enter(&life.record(me, *role, &self.settings), &life.lease)?;
        }
        *self.view.write() = Arc::new(View::new(me, life.clone(), roster, None));
        self.servers_have_changed.store(true, SeqCst);
        self.start_life(&life).inspect_err(|_| life.cut_off())
    }

    pub fn take_role(&self, new: Role) -> Result<()> {
        let (mut role, view) = (self.steering.lock(), self.view());
        if *role != Role::Leaving {
            let record = view.life.record(view.me, new, &self.settings);
            if !view.life.directory.renew(&record, &view.life.lease)? {
                return Err(error!(Stale, "the server's lease has ended"));
            }
            *role = new;
        }
        Ok(())
    }
}

/// Removes the records of servers that are known to have ended, and says whether there were any.
fn remove_the_dead(view: &View, process: &Process) -> Result<bool> {
    let mut has_removed = false;
    for server in &view.roster.servers {
        // Clones of one virtual machine agree on what makes a host, so the client must have ended too.
        let is_suspect = view.peer(server.id).is_some_and(|peer| peer.has_lost_its_client());
        if is_suspect && process.sees_ended(&server.process) {
            tracing::warn!(
                "the server at {:?} has died; its partitions restart empty",
                server.address
            );
            view.life.directory.remove(server.id)?;
            has_removed = true;
        }
    }
    Ok(has_removed)
}
