//! Finding the replicas that are left, and making those that are missing.

use yonder::{Error, ErrorKind, Region, Result, error};

use super::scan::WINDOW;
use crate::chunks::Chunk;
use crate::manifest::{self, Manifest};
use crate::server::Keeper;

/// A chunk that has been given up keeps its number, since records' checksums depend on theirs.
const STUB_LEN: u64 = 1 << 20;

fn loss(manifest: &Manifest, chunk: &manifest::Chunk) -> Error {
    let nodes: Vec<_> = chunk.replicas.iter().map(|it| &*manifest.nodes[it.node].name).collect();
    error!(
        Unreachable,
        "no replica of a part of it is within reach; bring back {} with its data, or serve with --accept-loss",
        nodes.join(" or ")
    )
}

/// Fails unless each chunk has a replica among these regions.
pub fn check_listed(manifest: &Manifest, regions: &[String]) -> Result<()> {
    let is_lost = |it: &&manifest::Chunk| {
        it.replicas.iter().all(|&it| !regions.contains(&manifest.region_of(it)))
    };
    manifest.chunks.iter().find(is_lost).map_or(Ok(()), |chunk| Err(loss(manifest, chunk)))
}

/// Opens every replica that can be, and takes the others out of the manifest.
pub fn open(keeper: &mut Keeper, accept_loss: bool) -> Result<Vec<Chunk>> {
    let mut chunks = vec![];
    for number in 0..keeper.manifest.chunks.len() {
        let (manifest, mut found) = (&keeper.manifest, vec![]);
        let mut size = manifest.chunks[number].size;
        for &replica in &manifest.chunks[number].replicas {
            let name = manifest.region_of(replica);
            // Its node may be down and not needed, if `yonder drain` has moved it.
            match keeper.registry.client.open(&name) {
                Ok(region) if region.size() == size => found.push((replica, region)),
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
        }
        if found.is_empty() {
            let lost = loss(manifest, &manifest.chunks[number]);
            accept_loss.then_some(()).ok_or(lost)?;
            tracing::warn!("giving up {size} bytes of the store, which have no replica");
            let (made, failure) = keeper.make_replicas(&keeper.hosts, 1, STUB_LEN);
            (found, size) = failure.map_or(Ok((made, STUB_LEN)), Err)?;
        }
        chunks.push(set(&mut keeper.manifest, number, size, found));
    }
    Ok(chunks)
}

fn set(
    manifest: &mut Manifest,
    number: usize,
    size: u64,
    replicas: Vec<(manifest::Replica, Region)>,
) -> Chunk {
    manifest.chunks[number] =
        manifest::Chunk { size, replicas: replicas.iter().map(|it| it.0).collect() };
    Chunk { size, replicas: replicas.into_iter().map(|it| (it.0.node, it.1)).collect() }
}

/// Gives each chunk its count of replicas on nodes that are not drained, as far as there is room, and spreads
/// the primaries. Returns the regions that are no longer needed.
pub fn complete(keeper: &mut Keeper, chunks: &mut [Chunk]) -> Result<Vec<String>> {
    let (mut dropped, mut led) = (vec![], vec![0; keeper.manifest.nodes.len()]);
    let count = keeper.manifest.replicas.min(keeper.hosts.len()).max(1);
    for (number, chunk) in chunks.iter_mut().enumerate() {
        let listed = keeper.manifest.chunks[number].replicas.iter().copied();
        let mut replicas: Vec<_> =
            listed.zip(chunk.replicas.iter().map(|it| it.1.clone())).collect();
        let missing = count
            .saturating_sub(replicas.iter().filter(|it| keeper.hosts.contains(&it.0.node)).count());
        if missing > 0 {
            let mut others = keeper.hosts.clone();
            others.retain(|&node| replicas.iter().all(|it| it.0.node != node));
            others.sort_by_key(|&node| keeper.manifest.bytes_on(node));
            let (made, failure) = keeper.make_replicas(&others, missing, chunk.size);
            made.iter().try_for_each(|(_, region)| copy(chunk.primary(), region))?;
            replicas.extend(made);
            let trouble = |cause: Error| {
                format!("the store is full, and lacks replicas: {:.1000}", cause.to_string())
            };
            keeper.manifest.trouble = failure.map(trouble).or(keeper.manifest.trouble.take());
        }
        replicas.sort_by_key(|it| (!keeper.hosts.contains(&it.0.node), led[it.0.node]));
        let spare = replicas.split_off(count.min(replicas.len()));
        dropped.extend(spare.iter().map(|it| keeper.manifest.region_of(it.0)));
        led[replicas[0].0.node] += chunk.size;
        *chunk = set(&mut keeper.manifest, number, chunk.size, replicas);
    }
    let manifest = &keeper.manifest;
    let emptied =
        (0..led.len()).filter(|&it| manifest.nodes[it].is_drained && manifest.bytes_on(it) == 0);
    Ok(dropped.into_iter().chain(emptied.map(|node| manifest.copy_on(node))).collect())
}

fn copy(from: &Region, to: &Region) -> Result<()> {
    let mut buffer = vec![0; WINDOW as usize];
    for offset in (0..from.size()).step_by(WINDOW as usize) {
        let bytes = &mut buffer[..WINDOW.min(from.size() - offset) as usize];
        from.read(offset, bytes).and_then(|()| to.write(offset, bytes))?;
        [from, to].iter().for_each(|region| region.done_with(offset, bytes.len() as u64));
    }
    if to.is_durable() { to.persist(0, to.size()) } else { Ok(()) }
}
