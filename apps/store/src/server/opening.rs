//! Finding the manifest that counts, or making the first.

use std::sync::Arc;

use yonder::{Result, error};

use super::copies::{Folder, newest_on_nodes};
use super::{Keeper, ServerOptions};
use crate::admin::nodes_up;
use crate::manifest::Manifest;
use crate::moment::Moment;
use crate::registry::Registry;

/// Keeps a standby's folder up to date.
pub fn follow(registry: &Registry, folder: &Folder, options: &ServerOptions) -> Result<()> {
    let Some((manifest, _)) = registry.manifest()? else { return Ok(()) };
    let saved = folder.read()?;
    check(&manifest, saved.as_ref(), options)?;
    let manifest = Manifest { is_shared: true, ..manifest };
    let is_current = |saved: Manifest| saved == manifest || saved.generation > manifest.generation;
    if saved.is_some_and(is_current) { Ok(()) } else { folder.write(&manifest) }
}

/// `grace` is set until this server has opened an epoch.
pub fn take_over(
    registry: Registry,
    folder: &Arc<Folder>,
    options: &ServerOptions,
    grace: Option<Moment>,
) -> Result<Keeper> {
    let (saved, client) = (folder.read()?, &registry.client);
    let listed = registry.manifest()?;
    let is_current = listed.is_some() && grace.is_none();
    // Before any copy is read, so that these are the nodes whose copies have had their say.
    let up = if is_current { vec![] } else { nodes_up(client)? };
    let (mut manifest, version) = match listed {
        Some((manifest, version)) if is_current => (manifest, Some(version)),
        // The store may have run under another directory meanwhile.
        Some((manifest, version)) => {
            let copies = newest_on_nodes(client, &registry.name, Some(manifest.id))?.into_iter();
            let copies = copies.chain(saved.clone().filter(|saved| saved.id == manifest.id));
            let newer = copies
                .filter(|it| it.generation > manifest.generation)
                .max_by_key(|it| it.generation);
            (
                newer.map_or(manifest.clone(), |it| Manifest {
                    epoch: it.epoch.max(manifest.epoch),
                    ..it
                }),
                Some(version),
            )
        }
        None => match from_copies(&registry, saved.clone(), options, &up)? {
            Some(manifest) => (manifest, None),
            None => (options.new_store(&registry.name)?, None),
        },
    };
    check(&manifest, saved.as_ref(), options)?;
    // A folder that has the store but not its chunks of today is not the only one.
    let was_elsewhere = |saved: &Manifest| saved.is_shared || saved.chunks != manifest.chunks;
    manifest.is_shared |= manifest.generation > 0 && saved.as_ref().is_none_or(was_elsewhere);
    if let Some(grace) = grace {
        if !grace.has_passed() {
            await_holders(&manifest, &up)?;
        }
        options.apply(&mut manifest, |manifest, node| manifest.try_node(client, node))?;
    }
    if !is_current {
        check_unchanged(&manifest, &up, &nodes_up(client)?)?;
    }
    Ok(Keeper { registry, folder: folder.clone(), manifest, version, hosts: vec![] })
}

fn check(manifest: &Manifest, saved: Option<&Manifest>, options: &ServerOptions) -> Result<()> {
    if saved.is_some_and(|saved| saved.id != manifest.id) {
        return Err(error!(
            InvalidInput,
            "the cluster has another store named {:?} than the one in {:?}",
            manifest.name,
            options.data
        ));
    }
    options.check_against(manifest)
}

/// For a directory that is new. If another server may have been in charge since this folder was written,
/// any node that is away could have the only newer copy.
fn from_copies(
    registry: &Registry,
    saved: Option<Manifest>,
    options: &ServerOptions,
    up: &[String],
) -> Result<Option<Manifest>> {
    let is_sure = saved.as_ref().is_some_and(|saved| !saved.is_shared);
    let id = saved.as_ref().map(|it| it.id);
    let on_nodes = newest_on_nodes(&registry.client, &registry.name, id)?;
    let newest = on_nodes.into_iter().chain(saved).max_by_key(|copy| copy.generation);
    if let Some(newest) = &newest
        && (!is_sure || newest.is_shared)
        && !options.accept_loss
    {
        await_holders(newest, up).map_err(|cause| {
            let advice =
                "another server may have left newer data there; start it, or pass --accept-loss";
            yonder::Error::new(cause.kind(), format!("{cause}, and {advice}"))
        })?;
    }
    Ok(newest)
}

fn await_holders(manifest: &Manifest, up: &[String]) -> Result<()> {
    let mut members = manifest.nodes.iter().enumerate();
    match members.find(|(node, it)| !up.contains(&it.name) && manifest.bytes_on(*node) > 0) {
        Some((_, member)) => Err(error!(Unreachable, "node {} is not up", member.name)),
        None => Ok(()),
    }
}

/// A node that came or went while the copies were read may have a newer one, which was missed.
fn check_unchanged(manifest: &Manifest, before: &[String], after: &[String]) -> Result<()> {
    let mut names = manifest.nodes.iter().map(|member| &member.name);
    match names.find(|name| before.contains(name) != after.contains(name)) {
        Some(name) => Err(error!(Busy, "node {name} has just come or gone")),
        None => Ok(()),
    }
}
