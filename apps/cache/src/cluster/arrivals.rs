//! The target's part in a move.

use std::sync::Arc;
use std::time::{Duration, Instant};

use yonder::{ErrorKind, Result, error};
use yonder_segment::Segment;

use super::departures::{LONGEST_PULL, Tally};
use super::life::Life;
use super::map::{Entry, Role};
use super::{Member, ServerId, TIMEOUT, View};
use crate::clock::Now;
use crate::store::{LAYOUT, Lost, Memory, Partition};

/// How long an owner waits for a partition that its live source has let go. Without userfaultfd, all of
/// it is copied in that time.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

const REMEMBERED_ARRIVALS: usize = 1024;

/// A partition that may come. Any other is dropped, as it could be older than what has been served.
pub struct Expected {
    pub partition: usize,
    from: ServerId,
    token: u64,
    /// Since when the map has had this server as the owner.
    owned_since: Option<Instant>,
}

impl Expected {
    fn is_overdue(&self) -> bool {
        self.owned_since.is_some_and(|since| since.elapsed() > LONGEST_WAIT)
    }
}

pub fn label_of(token: u64) -> String {
    format!("{LAYOUT} {token:x}")
}

impl Member {
    pub(super) fn expect(
        &self,
        number: usize,
        from: ServerId,
        token: u64,
        is_forced: bool,
    ) -> Result<()> {
        let role = self.steering.lock();
        let view = self.refresh()?;
        if *role == Role::Leaving || *role == Role::Drained && !is_forced {
            return Err(error!(Busy, "the target is being drained"));
        }
        if view.roster.map.get(number) != Some(&Entry { owner: from, next: Some(view.me) }) {
            return Err(error!(Busy, "the map no longer has that move"));
        }
        let mut moves = self.moves.lock();
        if self.shelf.holds(number) {
            return Err(error!(Busy, "the target has it already"));
        }
        moves.expected.push(Expected { partition: number, from, token, owned_since: None });
        Ok(())
    }

    pub(super) fn forget(&self, token: u64) {
        self.moves.lock().expected.retain(|expected| expected.token != token);
        self.ring();
    }

    pub(super) fn confirm(&self, token: u64) -> Result<()> {
        // Every page can have come before the partition is on the shelf.
        let (start, is_due) = (Instant::now(), |it: &Expected| it.token == token);
        while self.moves.lock().expected.iter().any(is_due) && start.elapsed() < TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        let is_installed = self.moves.lock().installed.contains(&token);
        is_installed.then_some(()).ok_or_else(|| error!(Refused, "the target has dropped it"))
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.moves.lock().expected.iter().any(Expected::is_overdue)
    }

    /// Stops waiting for what can no longer come.
    pub(super) fn review_expectations(&self, view: &View) {
        self.moves.lock().expected.retain_mut(|expected| {
            let entry = view.roster.map[expected.partition];
            if entry.owner == view.me {
                expected.owned_since.get_or_insert_with(Instant::now);
            }
            let is_coming = entry.owner == view.me || entry.next == Some(view.me);
            is_coming && view.peer(expected.from).is_some() && !expected.is_overdue()
        });
    }

    pub(super) fn receive_partitions(self: &Arc<Self>, life: &Arc<Life>) {
        while !life.is_over() {
            match life.inbox.receive().and_then(|segment| self.install(life, segment)) {
                Ok(()) => {}
                Err(_) if life.needs_successor() => return,
                Err(cause) => {
                    tracing::warn!("a partition did not arrive: {cause}");
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        }
    }

    /// Serves the partition at once, while its pages are still coming.
    fn install(self: &Arc<Self>, life: &Life, segment: Segment) -> Result<()> {
        let (label, _open) = (segment.layout().to_owned(), Tally::new(&self.open_moves));
        let restored = Partition::restore(Memory::new(segment, life.client.id()));
        let mut moves = self.moves.lock();
        let expected = moves.expected.iter().find(|it| label_of(it.token) == label);
        let &Expected { partition: number, token, .. } =
            expected.ok_or_else(|| error!(Stale, "it came too late"))?;
        moves.expected.retain(|it| it.partition != number);
        let partition = restored.map_err(|lost| *lost.0).inspect_err(|_| self.ring())?;
        let (segment, bytes) = (partition.memory.segment().cloned(), partition.footprint());
        self.shelf.allow(bytes);
        self.shelf.swap(number, Some(partition));
        moves.installed.truncate(REMEMBERED_ARRIVALS);
        moves.installed.push_front(token);
        drop(moves);
        let member = self.clone();
        let started = crate::spawn("arrive", move || member.finish(number, segment, bytes));
        // Without that thread it is served all the same, but cannot move on.
        started.map(drop).inspect_err(|_| self.shelf.repay(bytes))
    }

    fn finish(&self, number: usize, segment: Option<Arc<Segment>>, bytes: usize) {
        let (start, _open) = (Instant::now(), Tally::new(&self.open_moves));
        let closed = loop {
            match segment.as_ref().map_or(Ok(()), |segment| segment.finish_migration()) {
                Err(cause)
                    if cause.kind() == ErrorKind::TimedOut && start.elapsed() < LONGEST_PULL => {}
                closed => break closed,
            }
        };
        self.shelf.with(number, Now::read(), |access| {
            let memory = &mut access.partition.memory;
            // It may have been lost and restarted since.
            if memory.segment().map(Arc::as_ptr) == segment.as_ref().map(Arc::as_ptr) {
                // Under the lock, so that a move that follows finds nobody else holding it.
                drop(segment);
                closed.map_err(|cause| Lost(Box::new(cause)))?;
                memory.is_arriving = false;
            }
            Ok(())
        });
        self.ring();
        self.shelf.repay(bytes);
    }
}
