//! Making and reading a job's regions.

use std::ops::Range;

use yonder::{Client, Error, ErrorKind, Region, RegionOptions, Result};

/// Each step has the client's timeout, so that a slow link does not fail a large transfer.
const STEP: usize = 8 << 20;

/// Makes a region on the client's own node, or else on that of the worker which it is for, or else
/// wherever there is room. `what` is for the error.
pub fn create(
    client: &Client,
    name: Option<&str>,
    size: u64,
    workers_node: Option<&str>,
    what: &str,
) -> Result<Region> {
    let options =
        name.map_or_else(RegionOptions::new, |it| RegionOptions::named(it).tied_to_client());
    let mut nodes = [client.node_name()].into_iter().chain(workers_node);
    let nearby = nodes.find_map(|node| client.create_with(size, &options.clone().on([node])).ok());
    nearby.map_or_else(|| client.create_with(size, &options), Ok).map_err(|cause| {
        let advice = match cause.kind() {
            ErrorKind::OutOfMemory => "; give the nodes more --memory, or add nodes",
            _ => "",
        };
        Error::new(cause.kind(), format!("cannot hold {what}: {cause}{advice}"))
    })
}

/// Makes a named region of these pieces, end to end, which must not all be empty.
pub fn publish(client: &Client, name: &str, pieces: Vec<Vec<u8>>, what: &str) -> Result<()> {
    let size = pieces.iter().map(|piece| piece.len() as u64).sum();
    let (region, mut offset) = (create(client, Some(name), size, None, what)?, 0);
    for piece in pieces {
        write(&region, offset, &piece)?;
        offset += piece.len() as u64;
    }
    region.done_with(0, size);
    Ok(())
}

pub fn write(region: &Region, offset: u64, bytes: &[u8]) -> Result<()> {
    (offset..)
        .step_by(STEP)
        .zip(bytes.chunks(STEP))
        .try_for_each(|(at, step)| region.write(at, step))
}

/// Reads a range, which a peer may have named, into the start of `buffer`.
pub fn read<'a>(region: &Region, range: Range<u64>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if range.start > range.end || range.end > region.size() {
        return Err(crate::record::garbled(format_args!("{range:?} is outside its region")));
    }
    let len = (range.end - range.start) as usize;
    buffer.resize(len.max(buffer.len()), 0);
    let steps = range.step_by(STEP).zip(buffer[..len].chunks_mut(STEP));
    steps.into_iter().try_for_each(|(at, step)| region.read(at, step))?;
    Ok(&buffer[..len])
}
