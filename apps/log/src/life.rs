//! Creating, opening, recovering and removing a log.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use yonder::{Backoff, Client, Error, ErrorKind, Region, RegionOptions, Result, error};

use crate::LogOptions;
use crate::chunk::{Found, WINDOW, unless_freed};
use crate::control::{self, HEADER_LEN, OPEN, SIZES, SWEPT, Shape, TAIL};
use crate::mark::CELL;
use crate::ring::{self, Ring};

/// It leaves room for the rest of a chunk's name.
const MAX_NAME_LEN: usize = 200;
const PREFIX: &str = "log:";
/// How long an opener waits for a creator to write the header.
const CREATION: Duration = Duration::from_secs(1);

fn control_name(name: &str) -> Result<String> {
    if name.is_empty() || name.len() > MAX_NAME_LEN || name.contains([':', '/', '\0']) {
        return Err(error!(
            InvalidInput,
            "a log's name has 1 to {MAX_NAME_LEN} bytes, and no ':', '/' or NUL"
        ));
    }
    Ok(format!("{PREFIX}{name}"))
}

pub fn create(client: &Client, name: &str, size: u64, options: &LogOptions) -> Result<Ring> {
    let mut spec = RegionOptions::named(&control_name(name)?).atomics(options.atomics);
    if !SIZES.contains(&size) {
        return Err(error!(InvalidInput, "a log has 4 KiB to 1 TiB, not {size} bytes"));
    }
    if let Some(node) = &options.node {
        spec = spec.on([node]);
    }
    if options.durable {
        spec = spec.durable();
    }
    let shape = Shape::new(RandomState::new().hash_one(0), size, options.overwrite);
    let control = client.create_with(shape.control_len(), &spec).map_err(|it| match it.kind() {
        ErrorKind::AlreadyExists => error!(AlreadyExists, "it already exists"),
        _ => it,
    })?;
    step!("named");
    let ring = Ring::new(client, name, shape, control);
    let build = || {
        ring.control.write(TAIL, &OPEN.to_le_bytes())?;
        ring.control.write(0, &shape.encode())?;
        if options.durable {
            ring.control.persist(0, HEADER_LEN as u64)?;
        }
        step!("shaped");
        (0..shape.places).try_for_each(|number| ring.renew(number, options.node.is_none()))
    };
    match build() {
        Ok(()) => Ok(ring),
        Err(cause) => Err(cause.uncertain(discard(&ring).is_err())),
    }
}

/// Undoes a creation. Its name may be another log's by now.
fn discard(ring: &Ring) -> Result<()> {
    unless_freed(ring.control.clone().free())?;
    let start = format!("{}:{:016x}:", ring.name, ring.shape.id);
    let mut chunks = regions(&ring.client)?.filter(|chunk| chunk.starts_with(&start));
    chunks.try_for_each(|chunk| ring::free(&ring.client, &format!("{PREFIX}{chunk}")))
}

pub fn open(client: &Client, name: &str) -> Result<Ring> {
    let control = client.open(&control_name(name)?).map_err(not_found)?;
    let shape = read_shape(&control)?;
    let ring = Ring::new(client, name, shape, control);
    if ring.word(TAIL)? & OPEN == 0 {
        recover(&ring)?;
    }
    Ok(ring)
}

fn not_found(cause: Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => error!(NotFound, "not found"),
        _ => cause,
    }
}

fn read_shape(control: &Region) -> Result<Shape> {
    let (mut header, mut wait) = ([0; HEADER_LEN], Backoff::new(CREATION));
    loop {
        control.read(0, &mut header)?;
        match Shape::decode(&header) {
            Err(_) if wait.pause()? => {}
            decoded => return decoded,
        }
    }
}

/// Finds the tail after a restart. Nobody writes until it is set, so all who try find the same.
fn recover(ring: &Ring) -> Result<()> {
    let (shape, mut newest) = (&ring.shape, 0);
    for place in 0..shape.places {
        // A seat is persisted when its region falls due, and not when that has been made.
        ring.renew(place, false)?;
        let seat = ring.seat(place)?;
        newest = newest.max(seat.lap.saturating_mul(shape.places).saturating_add(place));
    }
    let swept = ring.swept()?;
    let limit = newest.checked_add(2 * shape.places).and_then(|it| it.checked_mul(shape.chunk_len));
    let is_inside = |limit: u64| limit < OPEN && swept < limit;
    let head = ring.head()?;
    if !limit.is_some_and(|limit| is_inside(limit) && head < limit) {
        return Err(control::damaged());
    }
    // The power may have failed with only some of these words persisted.
    let oldest = (newest + 1).saturating_sub(shape.places);
    let swept = ring.raise(SWEPT, shape.range(oldest).start)?;
    let tail = last_written(ring, oldest, newest)?.max(head).max(swept).next_multiple_of(CELL);
    step!("scanned");
    ring.control.compare_swap(TAIL, 0, OPEN | tail).map(drop)
}

/// The end of the last byte that is not zero. A durable chunk starts each lap as zeros.
fn last_written(ring: &Ring, oldest: u64, newest: u64) -> Result<u64> {
    let mut bytes = vec![];
    for range in (oldest..=newest).rev().map(|number| ring.shape.range(number)) {
        let starts = (0..ring.shape.chunk_len.div_ceil(WINDOW)).rev();
        for start in starts.map(|index| range.start + index * WINDOW) {
            let Found::Ready(window) = ring.window(start..range.end, &mut bytes)? else { break };
            let (cells, _) = window.bytes.as_chunks::<{ CELL as usize }>();
            if let Some(last) = cells.iter().rposition(|cell| *cell != [0; CELL as usize]) {
                return Ok(start + (last as u64 + 1) * CELL);
            }
        }
    }
    Ok(0)
}

/// The names of the tenant's regions that belong to logs, without their prefix.
fn regions(client: &Client) -> Result<impl Iterator<Item = String>> {
    let own = client.regions()?.into_iter().filter(|region| region.tenant == client.tenant());
    Ok(own.filter_map(|region| Some(region.name?.strip_prefix(PREFIX)?.to_owned())))
}

pub fn list(client: &Client) -> Result<Vec<String>> {
    Ok(regions(client)?.filter(|name| !name.contains(':')).collect())
}

/// Also clears away what a creation or removal left that was cut short.
pub fn free(client: &Client, name: &str) -> Result<()> {
    let (control, start) = (control_name(name)?, format!("{name}:"));
    let chunks =
        || Ok::<Vec<_>, Error>(regions(client)?.filter(|it| it.starts_with(&start)).collect());
    // A new log can take the name as soon as it is free, and is told apart by its id.
    let id = |chunk: &str| chunk.split(':').nth(1).map(str::to_owned);
    let ids: std::collections::HashSet<_> = chunks()?.iter().map(|chunk| id(chunk)).collect();
    match client.free(&control) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && !ids.is_empty() => {}
        other => other.map_err(not_found)?,
    }
    step!("unnamed");
    let mut old = chunks()?.into_iter().filter(|chunk| ids.contains(&id(chunk)));
    old.try_for_each(|chunk| ring::free(client, &format!("{PREFIX}{chunk}")))
}
