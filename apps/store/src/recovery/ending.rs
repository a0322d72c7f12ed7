//! Ending an epoch, so that nothing which its users do from now on is acknowledged or believed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use yonder::{Client, ClientId, ErrorKind, Result, error};

use super::replicas;
use crate::admin::which_are_up;
use crate::board::TRUST_ENDED;
use crate::manifest::{BOARD, Design, MOST_NODES, Manifest, Member};
use crate::server::Keeper;
use crate::threads::at_once;

const FENCE_PATIENCE: Duration = Duration::from_millis(500);

pub struct Ended {
    pub unfenced: Vec<ClientId>,
    /// The store's regions, none of which is a successor's.
    pub regions: Vec<String>,
}

pub fn end_epoch(keeper: &mut Keeper, accept_loss: bool) -> Result<Ended> {
    let registry = keeper.registry.clone();
    let (client, prefix) = (&registry.client, keeper.manifest.prefix());
    // Listed before the manifest is written, so that none of them is a successor's.
    let regions = client.regions()?.into_iter().filter(|it| it.tenant == client.tenant());
    let regions: Vec<_> =
        regions.filter_map(|it| it.name).filter(|it| it.starts_with(&prefix)).collect();
    let wishes = registry.wishes()?;
    let manifest = &mut keeper.manifest;
    wishes.iter().for_each(|wish| grant(manifest, &wish.node, wish.is_drained));
    // Or a store that waits for a node would count through its epochs.
    let was_waiting = manifest.server.take().is_none() && manifest.trouble.is_some();
    if was_waiting && !accept_loss && keeper.version.is_some() {
        replicas::check_listed(manifest, &regions)?;
    }
    (manifest.epoch, manifest.trouble) = (manifest.epoch + 1, None);
    let is_directory_new = keeper.version.is_none();
    keeper.announce()?;
    wishes.iter().for_each(|wish| registry.forget(wish));
    step!("close");

    let boards: Vec<_> =
        regions.iter().filter(|name| name[prefix.len()..].starts_with(BOARD)).collect();
    boards.iter().try_for_each(|name| free(client, name))?;
    let (freed_at, users) = (Instant::now(), registry.users()?);
    registry.enrol()?;
    let outcomes = at_once(&users, |user| registry.fence(user.client, FENCE_PATIENCE));
    let unfenced: Vec<_> =
        users.iter().zip(outcomes).filter(|it| it.1.is_err()).map(|it| it.0.client).collect();
    let is_direct = keeper.manifest.design == Design::Direct;
    if let Some(user) = unfenced.first().filter(|_| is_direct) {
        // It could write in place, over a newer value.
        return Err(error!(Busy, "client {user} is paused, and must be resumed or killed"));
    }
    for user in &unfenced {
        tracing::warn!(%user, "a paused client cannot be fenced, so only new space is used until it runs or dies");
    }
    let up = which_are_up(client, &keeper.manifest)?;
    // A fence does not stop a user that is cut off with a node, nor a coordinator's replies from its cache.
    let is_still =
        unfenced.is_empty() && !up.contains(&false) && keeper.manifest.design != Design::Central;
    // A directory that has lost its records knows of no users, although an earlier board may have some.
    if (!users.is_empty() && !is_still) || (is_directory_new && !boards.is_empty()) {
        std::thread::sleep(TRUST_ENDED.saturating_sub(freed_at.elapsed()));
    }
    keeper.hosts =
        (0..up.len()).filter(|&node| up[node] && !keeper.manifest.nodes[node].is_drained).collect();
    step!("fence");
    Ok(Ended { unfenced, regions })
}

fn grant(manifest: &mut Manifest, name: &str, is_drained: bool) {
    match manifest.nodes.iter().position(|member| member.name == name) {
        Some(node) => manifest.nodes[node].is_drained = is_drained,
        None if manifest.nodes.len() < MOST_NODES => {
            manifest.nodes.push(Member { name: name.into(), is_drained, generation: 0 })
        }
        None => {}
    }
}

fn free(client: &Client, name: &str) -> Result<()> {
    client.free(name).or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(it) })
}

/// Frees the replicas among `regions` that were dropped or never finished. No copy of the manifest that
/// counts may name them any more.
pub fn free_strays(keeper: &Keeper, regions: &[String]) -> Result<()> {
    let manifest = &keeper.manifest;
    let replicas = manifest.chunks.iter().flat_map(|chunk| &chunk.replicas);
    let needed: HashSet<_> =
        replicas.flat_map(|&it| [manifest.region_of(it), manifest.copy_on(it.node)]).collect();
    regions
        .iter()
        .filter(|it| !needed.contains(*it))
        .try_for_each(|it| free(&keeper.registry.client, it))
}
