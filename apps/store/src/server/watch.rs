//! Watching over an epoch: for users that have ended, and for whatever calls for the next.

use std::collections::HashMap;
use std::time::Duration;

use yonder::{ClientId, Death, ErrorKind, Result, error};

use super::Shared;
use super::epoch::{Epoch, Role};
use crate::admin::which_are_up;
use crate::direct::board::WANTED;
use crate::moment::Moment;
use crate::registry::STANDBY;

const TICK: Duration = Duration::from_millis(50);
const ASKING_INTERVAL: Duration = Duration::from_millis(300);
const COLLECTING_INTERVAL: Duration = Duration::from_millis(20);
const FENCE_PATIENCE: Duration = Duration::from_millis(200);

/// Serves an epoch until the server stops or the next is due. Returns the room that a client has asked for.
pub fn serve(epoch: &Epoch, shared: &Shared) -> u64 {
    let wanted = std::thread::scope(|scope| {
        let start = |name: &str, work: fn(&Epoch)| {
            let thread = std::thread::Builder::new().name(format!("store-{name}"));
            let started = thread.spawn_scoped(scope, move || work(epoch));
            started.map(drop).map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
        };
        let outcome = (0..shared.options.threads)
            .try_for_each(|_| start("calls", Epoch::answer_calls))
            .and_then(|()| start("collect", keep_collecting))
            .and_then(|()| Watch { epoch, deaths: HashMap::new() }.run(shared));
        epoch.service.close();
        if outcome.is_ok() {
            // This seals the last records.
            let _ = epoch.collect();
        }
        epoch.heap.fail(&error!(Stale, "the store is beginning a new epoch"));
        outcome.inspect_err(|cause| tracing::warn!("recovering: {cause}")).unwrap_or(0)
    });
    // Or else the next recovery would have to fence it.
    if epoch.registry.client.with_timeout(FENCE_PATIENCE).settle().is_ok() && shared.is_stopping() {
        let _ = epoch.registry.strike_off(epoch.registry.client.id());
    }
    wanted
}

fn keep_collecting(epoch: &Epoch) {
    while epoch.heap.check().is_ok() {
        epoch.collect().unwrap_or_else(|cause| epoch.heap.fail(&cause));
        std::thread::sleep(COLLECTING_INTERVAL);
    }
}

struct Watch<'a> {
    epoch: &'a Epoch,
    deaths: HashMap<ClientId, Death>,
}

impl Watch<'_> {
    fn run(&mut self, shared: &Shared) -> Result<u64> {
        let (epoch, mut next_asking) = (self.epoch, Moment::now());
        while shared.rest(TICK) {
            epoch.heap.check()?;
            epoch.heap.chunks.loads.fade();
            // A node that is only slow is waited for until it is expelled.
            match epoch.board.look().or_else(|_| epoch.board.look()) {
                Err(cause) if cause.kind() == ErrorKind::TimedOut => continue,
                outcome => outcome?,
            }
            if let (Role::Direct, wanted @ 1..) = (&epoch.role, self.wanted()?) {
                tracing::info!("making room");
                return Ok(wanted);
            }
            if next_asking.has_passed() {
                // The store goes on while the directory is away.
                if let Ok(Some(reason)) = self.reason_to_recover() {
                    tracing::info!("recovering: {reason}");
                    return Ok(0);
                }
                let _ = self.mind_users().and(self.mind_standbys());
                next_asking = Moment::after(ASKING_INTERVAL);
            }
        }
        Ok(0)
    }

    fn wanted(&self) -> Result<u64> {
        let mut word = [0; 8];
        self.epoch.board.region.read(WANTED, &mut word).map(|()| u64::from_le_bytes(word))
    }

    fn reason_to_recover(&self) -> Result<Option<&'static str>> {
        let Epoch { registry, heap, unfenced, .. } = self.epoch;
        if !registry.wishes()?.is_empty() {
            return Ok(Some("its nodes are to change"));
        }
        if !unfenced.is_empty()
            && unfenced.iter().all(|&it| registry.fence(it, FENCE_PATIENCE).is_ok())
        {
            return Ok(Some("the last earlier user has been fenced"));
        }
        let (manifest, hosts) = {
            let keeper = heap.keeper.lock();
            (keeper.manifest.clone(), keeper.hosts.clone())
        };
        let is_away = |node: &usize| !manifest.nodes[*node].is_drained && !hosts.contains(node);
        let away: Vec<_> = (0..manifest.nodes.len()).filter(is_away).collect();
        let up = if away.is_empty() { vec![] } else { which_are_up(&registry.client, &manifest)? };
        Ok(away.iter().any(|&node| up[node]).then_some("a node is back"))
    }

    /// Fences the users that have ended, and takes back what they had.
    fn mind_users(&mut self) -> Result<()> {
        let Epoch { registry, role, heap, unfenced, .. } = self.epoch;
        let (mut users, tardy) = match role {
            Role::Sep(metadata) => metadata.clients(),
            _ => Default::default(),
        };
        users.extend(registry.users()?.iter().map(|user| user.client));
        users.retain(|user| !unfenced.contains(user));
        users.sort();
        users.dedup();
        self.deaths.retain(|user, _| users.contains(user));
        for user in users {
            if let std::collections::hash_map::Entry::Vacant(entry) = self.deaths.entry(user) {
                registry
                    .client
                    .with_timeout(FENCE_PATIENCE)
                    .watch(user)
                    .map(|it| entry.insert(it))
                    .ok();
            }
            let is_due =
                tardy.contains(&user) || self.deaths.get(&user).is_some_and(Death::has_happened);
            if is_due
                && registry.fence(user, FENCE_PATIENCE).is_ok()
                && let Role::Sep(metadata) = role
            {
                metadata.clear_up_after(user).inspect_err(|cause| heap.fail(cause))?;
            }
        }
        Ok(())
    }

    fn mind_standbys(&self) -> Result<()> {
        let Epoch { registry, heap, .. } = self.epoch;
        if !heap.keeper.lock().manifest.is_shared && !registry.list(STANDBY)?.is_empty() {
            let mut keeper = heap.keeper.lock();
            keeper.manifest.is_shared = true;
            keeper.publish().inspect_err(|cause| heap.fail(cause))?;
        }
        Ok(())
    }
}
