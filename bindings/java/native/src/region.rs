//! Regions.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use yonder::ErrorKind::{InvalidInput, Stale};
use yonder::{Client, Pending, RegionOptions};

use crate::fields::{Fields, fields, text};
use crate::glue::{Result, Settings, fault, unsigned};
use crate::handles::{self, Family, Held};
use crate::jvm::{Global, Local, Object};
use crate::memory::{Memory, Span};
use crate::tasks::spawn_on;

pub struct Region(yonder::Region, Option<Arc<Exposed>>);

/// Keeps an exposed buffer from being collected while anything could touch it.
struct Exposed {
    buffer: Option<Global>,
    region: Option<yonder::Region>,
    client: Client,
}

impl Drop for Exposed {
    fn drop(&mut self) {
        let freed = self.region.take().map_or(Ok(()), yonder::Region::free);
        if freed.is_err_and(|cause| cause.kind() != Stale) || self.client.settle().is_err() {
            std::mem::forget(self.buffer.take());
        }
    }
}

impl handles::Object for Region {
    const NAME: &str = "region";

    fn with_timeout(&self, timeout: Duration) -> Option<Self> {
        Some(Self(self.0.with_timeout(timeout), self.1.clone()))
    }
}

impl Deref for Region {
    type Target = yonder::Region;

    #[inline]
    fn deref(&self) -> &yonder::Region {
        &self.0
    }
}

fn issue(family: &Family, region: Region) -> Result<Fields> {
    let about = fields![
        region.name(),
        region.owner(),
        region.size(),
        text(region.atomics()),
        region.is_durable()
    ];
    Ok(fields![family.issue(region)?, about])
}

fn options(settings: Settings) -> Result<RegionOptions> {
    let (mut options, mut nodes) = (RegionOptions::new(), vec![]);
    for [name, value] in settings.0 {
        match &*name {
            // It comes first.
            "name" => options = RegionOptions::named(&value),
            "on" => nodes.push(value),
            "atomics" => options = options.atomics(value.parse()?),
            "tiedToClient" => options = options.tied_to_client(),
            "durable" => options = options.durable(),
            _ => return Err(Settings::unknown(&name)),
        }
    }
    Ok(if nodes.is_empty() { options } else { options.on(nodes) })
}

pub fn start<T: Send + Unpin + 'static>(
    regions: Vec<Held<Region>>,
    pending: Pending<T>,
    result: fn(T) -> Fields,
) -> Result<i64> {
    spawn_on(regions, async move { Ok(result(pending.await?)) })
}

impl Held<Region> {
    fn start<T: Send + Unpin>(self, pending: Pending<T>, result: fn(T) -> Fields) -> Result<i64> {
        start(vec![self], pending, result)
    }

    /// Pool memory saves a copy only where a link is involved.
    #[inline]
    fn part(&self, memory: &Memory) -> Option<yonder::Buffer> {
        if self.is_mapped() { None } else { memory.part(self.family()) }
    }
}

natives! {
    fn create(_, client: Held<Client>, size: u64, settings: Settings) -> Fields {
        issue(client.family(), Region(client.create_with(size, &options(settings)?)?, None))
    }

    fn open(_, client: Held<Client>, name: String) -> Fields {
        issue(client.family(), Region(client.open(&name)?, None))
    }

    fn openOrCreate(_, client: Held<Client>, size: u64, settings: Settings) -> Fields {
        issue(client.family(), Region(client.open_or_create(size, &options(settings)?)?, None))
    }

    fn publish(env, client: Held<Client>, buffer: Local<Object>, span: Span, settings: Settings) -> Fields {
        let buffer = Memory::blank(env, &buffer, span)?.whole(client.family())?;
        issue(client.family(), Region(client.publish(buffer, &options(settings)?)?, None))
    }

    fn expose(env, client: Held<Client>, buffer: Local<Object>, span: Span, settings: Settings) -> Fields {
        let Memory::Direct(base, len) = Memory::blank(env, &buffer, span)? else {
            return Err(fault(InvalidInput, "only a direct buffer with bytes in it can be exposed"));
        };
        let buffer = Some(env.keep(&buffer)?);
        // SAFETY: `Exposed` keeps the memory until the region is freed and all work has settled.
        let region = unsafe { client.expose(base, len, &options(settings)?) }?;
        let exposed = Exposed { buffer, region: Some(region.clone()), client: client.clone() };
        issue(client.family(), Region(region, Some(Arc::new(exposed))))
    }

    fn freeNamed(_, client: Held<Client>, name: String) -> () {
        Ok(client.free(&name)?)
    }

    fn free(_, region: Held<Region>) -> () {
        Ok(region.0.clone().free()?)
    }

    fn read(env, region: Held<Region>, offset: u64, into: Local<Object>, span: Span) -> () {
        let mut memory = Memory::blank(env, &into, span)?;
        match region.part(&memory) {
            Some(part) => drop(region.read_async(offset, part).wait()?),
            None => region.read(offset, memory.bytes_mut())?,
        }
        memory.give_back(env, &into, span, span.len());
        Ok(())
    }

    fn write(env, region: Held<Region>, offset: u64, from: Local<Object>, span: Span) -> () {
        let memory = Memory::filled(env, &from, span)?;
        match region.part(&memory) {
            Some(part) => drop(region.write_async(offset, part).wait()?),
            None => region.write(offset, memory.bytes())?,
        }
        Ok(())
    }

    fn fetchAdd(_, region: Held<Region>, offset: u64, add: i64) -> u64 {
        Ok(region.fetch_add(offset, add as u64)?)
    }

    fn compareSwap(_, region: Held<Region>, offset: u64, expected: i64, new: i64) -> u64 {
        Ok(region.compare_swap(offset, expected as u64, new as u64)?)
    }

    /// The task's result is the bytes, unless they went straight into pool memory.
    fn startRead(env, region: Held<Region>, offset: u64, into: Local<Object>, span: Span) -> i64 {
        let memory = Memory::blank(env, &into, span)?;
        if let Some(part) = memory.part(region.family()) {
            let pending = region.read_async(offset, part);
            return region.start(pending, |_| fields![]);
        }
        let pending = region.read_async(offset, memory.into_vec());
        region.start(pending, |bytes| fields![].ending(Arc::new(bytes)))
    }

    fn startWrite(env, region: Held<Region>, offset: u64, from: Local<Object>, span: Span) -> i64 {
        let memory = Memory::filled(env, &from, span)?;
        if let Some(part) = memory.part(region.family()) {
            let pending = region.write_async(offset, part);
            return region.start(pending, |_| fields![]);
        }
        let pending = region.write_async(offset, memory.into_vec());
        region.start(pending, |_| fields![])
    }

    fn startFetchAdd(_, region: Held<Region>, offset: u64, add: i64) -> i64 {
        let pending = region.fetch_add_async(offset, add as u64);
        region.start(pending, |former| fields![former])
    }

    fn startCompareSwap(_, region: Held<Region>, offset: u64, expected: i64, new: i64) -> i64 {
        let pending = region.compare_swap_async(offset, expected as u64, new as u64);
        region.start(pending, |former| fields![former])
    }

    fn fill(_, region: Held<Region>, offset: u64, len: u64, byte: i64) -> () {
        Ok(region.fill(offset, len, byte as u8)?)
    }

    fn copy(_, from: Held<Region>, offset: u64, len: u64, to: Held<Region>, at: u64) -> () {
        Ok(from.copy_to(offset, len, &to, at)?)
    }

    fn moveAll(_, region: Held<Region>, node: String) -> () {
        Ok(region.move_to(&node)?)
    }

    fn moveRange(_, region: Held<Region>, offset: u64, len: u64, node: String) -> () {
        Ok(region.move_range_to(offset, len, &node)?)
    }

    fn persist(_, region: Held<Region>, pairs: Vec<i64>) -> () {
        let range = |&[offset, len]: &[i64; 2]| Ok(unsigned(offset)?..offset as u64 + unsigned(len)?);
        let ranges = pairs.as_chunks().0.iter().map(range).collect::<Result<Vec<_>>>()?;
        Ok(region.persist_ranges(&ranges)?)
    }

    fn grant(_, region: Held<Region>, tenant: String, access: String) -> () {
        Ok(region.grant(&tenant, access.parse()?)?)
    }

    fn revoke(_, region: Held<Region>, tenant: String) -> () {
        Ok(region.revoke(&tenant)?)
    }

    fn doneWith(_, region: Held<Region>, offset: u64, len: u64) -> () {
        region.done_with(offset, len);
        Ok(())
    }
}
