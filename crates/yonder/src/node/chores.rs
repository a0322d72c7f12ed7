//! The work on memory that moves and revocations ask for.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use yonder_fabric::memory::{Extents, Key};
use yonder_fabric::{Result, error};

use super::shared::Shared;
use crate::lifecycle::{Chore, Done, Place, Share, Spec};
use crate::protocol::Location;

/// For each extent, the keys of their own that other tenants have been given.
#[derive(Default)]
pub struct Aliases(Mutex<HashMap<Key, Vec<Alias>>>);

type Alias = (Arc<str>, Key);

impl Aliases {
    pub fn get(&self, extents: &Extents, of: Key, tenant: Arc<str>, writable: bool) -> Result<Key> {
        let mut all = self.0.lock();
        let known = all
            .get(&of)
            .into_iter()
            .flatten()
            .find(|(other, key)| *other == tenant && key.is_writable() == writable);
        if let Some(&(_, key)) = known {
            return Ok(key);
        }
        let key = extents.install_alias(of, writable)?;
        all.entry(of).or_default().push((tenant, key));
        Ok(key)
    }

    /// Forgets and returns the aliases of these extents whose tenants are `wanted`.
    pub fn take(&self, of: &[Key], wanted: impl Fn(&Arc<str>) -> bool) -> Vec<Key> {
        let (mut all, mut taken) = (self.0.lock(), vec![]);
        for key in of {
            let Some(aliases) = all.get_mut(key) else { continue };
            taken.extend(
                aliases.extract_if(.., |(tenant, _)| wanted(tenant)).map(|(_, alias)| alias),
            );
            if aliases.is_empty() {
                all.remove(key);
            }
        }
        taken
    }
}

impl Shared {
    /// May block.
    pub fn do_chore(self: &Arc<Self>, spec: &Spec, chore: Chore) -> Done {
        match chore {
            Chore::Prepare(intake, len) => Done::Prepared(
                intake,
                self.allocate_part(spec, Share::Fresh { least: len, most: len }),
            ),
            Chore::Cut(key, ranges) => Done::Cut(key, self.cut(key, ranges)),
            Chore::Copy { from, to, place, offset } => {
                Done::Copied(self.copy_extent(spec, from, to, place, offset))
            }
            Chore::Discard(key) => {
                let found = self.storage.extents.block(key);
                // Otherwise the memory goes back with the rest of its block.
                if self.reclaim(&[key])
                    && let Some((block, range)) =
                        found.filter(|found| self.storage.is_still(&found.0))
                {
                    // SAFETY: this was the only key to the range, or else the block is kept whole;
                    // no thread is inside; and cuts are aligned.
                    unsafe { block.forsake(range) };
                }
                Done::Ended
            }
            Chore::Save(asker, record) => {
                Done::Saved(asker, self.vault().and_then(|vault| vault.save(&record)))
            }
            Chore::Expel(keys, tenants) => {
                self.reclaim(&self.storage.aliases.take(&keys, |tenant| tenants.contains(tenant)));
                Done::Ended
            }
        }
    }

    fn cut(&self, key: Key, ranges: Vec<Range<u64>>) -> Result<(Vec<Place>, bool)> {
        let extents = &self.storage.extents;
        let (block, whole) =
            extents.block(key).ok_or_else(|| error!(Stale, "the region has been freed"))?;
        let mut places: Vec<Place> = vec![];
        for range in ranges {
            let location = Some(Location {
                pool: block.pool().id(),
                offset: block.offset() + whole.start + range.start,
            });
            let installed = extents.install_part(key, range.clone());
            let key = installed
                .inspect_err(|_| places.iter().for_each(|place| drop(extents.retire(place.key))))?;
            places.push(Place { key, len: range.end - range.start, location });
        }
        self.reclaim(&[key]);
        // A thread that entered under an earlier key may be inside still.
        Ok((places, self.storage.is_still(&block)))
    }
}
