//! The file that says what a durable region is: a line that names the format, a line with the
//! CRC-32C of the rest in hexadecimal, and JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yonder_fabric::memory::Key;
use yonder_fabric::{Result, error};

use crate::lifecycle::{Holding, Place, Record, Right, Spec};
use crate::protocol::{NodeId, NodeRef, RegionId};
use crate::{Access, Atomics, names};

const MAGIC: &str = "yonder-region-";
const VERSION: &str = "1";

/// It has types of its own, so that no change of the protocol changes the format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub id: String,
    pub tenant: String,
    pub name: String,
    atomics: String,
    /// Whose file this is. Its stripes lie end to end in the file of bytes.
    pub node: String,
    /// The whole region from its first byte on, as pairs of a node and a length.
    stripes: Vec<(String, u64)>,
    size: u64,
    rights: BTreeMap<String, SavedRight>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SavedRight {
    stamp: (u64, u64),
    access: Option<String>,
}

impl Label {
    pub fn of(record: &Record, node: &str) -> Self {
        let Record { spec, holdings, rights } = record;
        let saved = |Right { stamp: (count, node), access }: Right| SavedRight {
            stamp: (count, node.0),
            access: access.map(|access| access.to_string()),
        };
        Self {
            id: hex::encode(spec.id.0),
            tenant: spec.tenant.to_string(),
            name: spec.name.as_deref().unwrap_or_default().into(),
            atomics: spec.atomics.to_string(),
            node: node.into(),
            stripes: holdings.iter().map(|it| (it.holder.name.to_string(), it.len)).collect(),
            size: spec.size,
            rights: rights.iter().map(|(tenant, it)| (tenant.to_string(), saved(*it))).collect(),
        }
    }

    /// With the newer of each right, so that saves need no order.
    pub fn merged(&self, other: Self) -> Self {
        let mut merged = self.clone();
        for (tenant, theirs) in other.rights {
            if self.rights.get(&tenant).is_none_or(|ours| ours.stamp < theirs.stamp) {
                merged.rights.insert(tenant, theirs);
            }
        }
        merged
    }

    /// The size of the file of bytes.
    pub fn own_len(&self) -> u64 {
        self.stripes.iter().filter(|stripe| stripe.0 == self.node).map(|stripe| stripe.1).sum()
    }

    /// Where a range of the region lies in the file of bytes, if all of it does.
    pub fn locate(&self, start: u64, len: u64) -> Option<u64> {
        let (end, mut from, mut before, mut inside) = (start.checked_add(len)?, 0, 0, 0);
        for (node, stripe) in &self.stripes {
            if *node == self.node {
                before += start.saturating_sub(from).min(*stripe);
                inside += end.min(from + stripe).saturating_sub(start.max(from));
            }
            from += stripe;
        }
        (inside == len).then_some(before)
    }

    pub fn spec(&self, id: RegionId) -> Result<Spec> {
        let (tenant, name) = (self.tenant.as_str().into(), Some(self.name.as_str().into()));
        let (size, atomics) = (self.size, self.atomics.parse::<Atomics>()?);
        Ok(Spec { id, tenant, name, size, atomics, tied_to: None, durable: true })
    }

    /// The record of a part that has been read into `places`. It knows other holders only by name.
    pub fn record(&self, id: RegionId, me: &NodeRef, places: &[Place]) -> Result<Record> {
        let (mut holdings, mut start) = (vec![], 0);
        let (mut places, mut offset) = (places.iter().copied().peekable(), 0);
        for (slot, (node, len)) in (0..).zip(&self.stripes) {
            let end = start + len;
            if *node != self.node {
                let holder = NodeRef { id: NodeId(0), name: node.as_str().into() };
                let place = Place { key: Key { slot, tag: 0 }, len: *len, location: None };
                holdings.push(Holding { start, len: *len, epoch: 0, holder, place, offset: 0 });
                start = end;
            }
            while let Some(&place) = places.peek().filter(|_| start < end) {
                let len = (end - start).min(place.len - offset);
                holdings.push(Holding { start, len, epoch: 0, holder: me.clone(), place, offset });
                (start, offset) = (start + len, offset + len);
                if offset == place.len {
                    places.next();
                    offset = 0;
                }
            }
        }
        Ok(Record { spec: Arc::new(self.spec(id)?), holdings, rights: self.rights()? })
    }

    fn rights(&self) -> Result<BTreeMap<Arc<str>, Right>> {
        let read = |(tenant, SavedRight { stamp, access }): (&String, &SavedRight)| {
            let access = access.as_deref().map(str::parse::<Access>).transpose()?;
            let right = Right { stamp: (stamp.0, NodeId(stamp.1)), access };
            names::check_name(tenant).map(|()| (tenant.as_str().into(), right))
        };
        self.rights.iter().map(read).collect()
    }

    pub fn encode(&self) -> String {
        let text = serde_json::to_string_pretty(self).expect("its keys are strings") + "\n";
        format!("{MAGIC}{VERSION}\n{:08x}\n{text}", crc32c::crc32c(text.as_bytes()))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = || error!(InvalidInput, "it is damaged");
        let mut lines = bytes.splitn(3, |&byte| byte == b'\n');
        let version = lines.next().and_then(|first| first.strip_prefix(MAGIC.as_bytes()));
        let is_number = |text: &&[u8]| text.len() < 10 && text.iter().all(u8::is_ascii_digit);
        let version = version.filter(is_number).ok_or_else(damaged)?.escape_ascii().to_string();
        if version != VERSION {
            return Err(error!(
                Incompatible,
                "it has version {version}, and this build reads {VERSION}"
            ));
        }
        let (sum, text) = lines.next().zip(lines.next()).ok_or_else(damaged)?;
        let is_whole = sum == format!("{:08x}", crc32c::crc32c(text)).as_bytes();
        let label = serde_json::from_slice(text).ok().filter(|_| is_whole);
        label.filter(Self::is_sound).ok_or_else(damaged)
    }

    fn is_sound(&self) -> bool {
        let add = |sum: u64, (node, len): &(String, u64)| {
            sum.checked_add(*len).filter(|_| *len > 0 && names::check_node_name(node).is_ok())
        };
        self.stripes.iter().try_fold(0, add) == Some(self.size.max(1))
            && self.own_len() > 0
            && names::check_name(&self.tenant).and(names::check_name(&self.name)).is_ok()
            && self.spec(RegionId([0; 16])).and(self.rights()).is_ok()
            && self.rights.values().all(|right| right.stamp.0 < 1 << 62)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 was first written. Every later build must read it.
    const SAMPLE: &str = include_str!("sample.region");

    #[test]
    fn the_first_format_opens_whole_into_any_extents() {
        let label = Label::decode(SAMPLE.as_bytes()).unwrap();
        let place = |tag, len| Place { key: Key { slot: 0, tag }, len, location: None };
        let me = NodeRef { id: NodeId(7), name: "n2".into() };
        let record = label.record(RegionId([1; 16]), &me, &[place(1, 64), place(2, 4132)]).unwrap();
        let runs = record.holdings.iter().map(|it| (it.start, it.len, it.place.key.tag, it.offset));
        let expected = [(0, 64, 1, 0), (64, 4032, 2, 0), (4096, 4096, 0, 0), (8192, 100, 2, 4032)];
        assert_eq!(runs.collect::<Vec<_>>(), expected);
        assert_eq!((&*record.spec.label(), record.spec.size), ("ann/books", 8292));
        assert_eq!(["bob", "eve"].map(|it| record.access_of(it)), [Some(Access::Write), None]);

        let found =
            [(0, 4096), (8200, 92), (4090, 8), (8200, 93)].map(|it| label.locate(it.0, it.1));
        assert_eq!(found, [Some(0), Some(4104), None, None]);
    }

    #[test]
    fn all_damage_is_seen() {
        for at in 0..SAMPLE.len() {
            let mut bytes = SAMPLE.as_bytes().to_vec();
            assert!(Label::decode(&bytes[..at]).is_err(), "a cut at byte {at} went unseen");
            bytes[at] ^= 1;
            assert!(Label::decode(&bytes).is_err(), "damage at byte {at} went unseen");
        }
        let refusal = Label::decode(SAMPLE.replace("region-1", "region-2").as_bytes()).unwrap_err();
        assert!(refusal.to_string().contains("version 2, and this build reads 1"), "{refusal}");
    }
}
