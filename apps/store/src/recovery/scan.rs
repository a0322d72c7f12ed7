//! Reading every replica for its records. It changes nothing.

use std::collections::HashMap;

use yonder::{Region, Result, error};

use super::{Contents, Kept};
use crate::MAX_KEY_LEN;
use crate::chunks::Chunk;
use crate::manifest::{Design, Manifest};
use crate::place::{GRANULE, Place};
use crate::record::{HEADER_LEN, Header, ID, SEAL, Salt, word};

/// How much is read at once.
pub const WINDOW: u64 = 1 << 20;

#[derive(Default)]
pub struct Findings {
    pub contents: Contents,
    /// The records that don't count, with the replicas that have them as bits.
    pub garbage: Vec<(Place, u32)>,
    /// Sealed records whose values are not whole.
    spoilt: Vec<(Box<[u8]>, Header)>,
    /// By address, sealed records whose headers are not, with their replicas.
    defaced: HashMap<u64, u32>,
}

pub fn scan(manifest: &Manifest, chunks: &[Chunk]) -> Result<Findings> {
    let (mut findings, mut window) = (Findings::default(), Window::default());
    for (number, chunk) in chunks.iter().enumerate() {
        for (replica, (_, region)) in chunk.replicas.iter().enumerate() {
            (window.start, window.len) = (0, 0);
            let mut offset = 0;
            while offset < chunk.size {
                let at = Place::new(number, offset, GRANULE);
                offset +=
                    findings.look(manifest.salt(), (at, 1 << replica), (&mut window, region))?;
            }
            region.done_with(0, chunk.size);
        }
    }
    Ok(findings)
}

/// A part of a region that has been read.
#[derive(Default)]
struct Window {
    start: u64,
    len: u64,
    buffer: Vec<u8>,
}

impl Window {
    /// As much of a range as the region has.
    #[inline]
    fn get(&mut self, region: &Region, offset: u64, len: usize) -> Result<&[u8]> {
        let end = (offset + len as u64).min(region.size());
        if offset < self.start || end > self.start + self.len {
            (self.start, self.len) = (offset, WINDOW.max(len as u64).min(region.size() - offset));
            self.buffer.resize(self.buffer.len().max(self.len as usize), 0);
            region.read(offset, &mut self.buffer[..self.len as usize])?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..(end - self.start) as usize])
    }
}

impl Findings {
    /// Takes what starts at a granule of one replica, and says how far on the next record may start.
    #[inline]
    fn look(
        &mut self,
        salt: Salt,
        (at, replica): (Place, u32),
        from: (&mut Window, &Region),
    ) -> Result<u64> {
        let (window, region) = from;
        let bytes = window.get(region, at.offset(), HEADER_LEN + MAX_KEY_LEN)?;
        let id = word(bytes, ID);
        if id == 0 || id == salt.erasing(at) {
            self.garbage.extend((id != 0).then_some((at, replica)));
            return Ok(GRANULE);
        }
        let is_sealed = word(bytes, SEAL) == salt.seal(at, id);
        let fits = |it: &(Header, _)| it.0.place(at.address()).range().end <= region.size();
        let Some((header, _)) = salt.header(at, bytes).filter(fits) else {
            if is_sealed {
                *self.defaced.entry(at.address()).or_default() |= replica;
            }
            return Ok(GRANULE);
        };
        let (place, bytes) =
            (header.place(at.address()), window.get(region, at.offset(), header.len())?);
        let key = &bytes[HEADER_LEN..header.value_start()];
        if salt.whole(at, bytes, key).is_some_and(|whole| whole.0 == header) {
            self.weigh(
                key,
                Kept { place, header, whole: replica, sealed: if is_sealed { replica } else { 0 } },
            );
        } else {
            self.spoilt.extend(is_sealed.then(|| (key.into(), header)));
            self.garbage.push((place, replica));
        }
        Ok(place.len())
    }

    fn weigh(&mut self, key: &[u8], mut found: Kept) {
        let Some(kept) = self.contents.get_mut(key) else {
            self.contents.insert(key.into(), found);
            return;
        };
        if (kept.place, kept.header) == (found.place, found.header) {
            (kept.whole, kept.sealed) = (kept.whole | found.whole, kept.sealed | found.sealed);
            return;
        }
        if found.header.rank() > kept.header.rank() {
            std::mem::swap(kept, &mut found);
        }
        self.garbage.push((found.place, found.whole));
    }

    /// Fails if a record that was committed is whole nowhere, and may be its key's newest.
    pub fn check(&mut self, manifest: &Manifest, accept_loss: bool) -> Result<()> {
        let is_lost = |(key, header): &&(Box<[u8]>, Header)| {
            self.contents.get(key).is_none_or(|kept| kept.header.rank() < header.rank())
        };
        let lost = self
            .spoilt
            .iter()
            .find(is_lost)
            .map(|it| format!("the value of key \"{:.200}\"", it.0.escape_ascii().to_string()));
        let defaced: Vec<_> =
            self.defaced.iter().map(|(&at, it)| (Place::at(at, GRANULE), *it)).collect();
        if !defaced.is_empty() {
            let known = self
                .contents
                .values()
                .map(|kept| kept.place)
                .chain(self.garbage.iter().map(|it| it.0));
            known.for_each(|place| _ = self.defaced.remove(&place.address()));
        }
        self.garbage.extend(defaced);
        // A direct store's headers are overwritten in place, so a writer's death can tear one.
        let unknown = manifest.design != Design::Direct && !self.defaced.is_empty();
        match lost.or(unknown.then(|| "a record's header".into())) {
            Some(what) if accept_loss => {
                tracing::warn!("giving up {what}, and any other that is damaged");
                Ok(())
            }
            Some(what) => Err(error!(
                Io,
                "{what} is damaged in every replica; restore a node's files, or serve with --accept-loss"
            )),
            None => Ok(()),
        }
    }
}
