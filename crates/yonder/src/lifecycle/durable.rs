//! What a holder does for durable parts: saving their records, and taking them back from their files.

use std::sync::Arc;

use yonder_fabric::Result;
use yonder_fabric::memory::Key;

use super::holder::{Holder, Stage};
use super::{Action, Chore, Record};
use crate::protocol::{Asker, RegionId};

impl Holder {
    /// Answers once the part's record, as it is now, is on the disk.
    pub fn save(&mut self, asker: Asker, id: RegionId) -> Result<()> {
        self.record(id).map(|record| self.start_chore(id, Chore::Save(asker, record)))
    }

    /// Takes a part that has been read from its files. It can be opened once it has its name.
    pub fn restore(&mut self, record: Arc<Record>, keys: Vec<Key>) {
        let id = record.spec.id;
        self.add_part(record.spec.clone(), Stage::Live(record));
        self.parts.entry(id).and_modify(|part| part.keys = keys);
        self.nameless.insert(id);
    }

    /// Claims the names that restored parts lack. Another region may have taken one meanwhile.
    pub fn claim_for_restored(&mut self) {
        let parts = &self.parts;
        self.nameless.retain(|id| parts.get(id).is_some_and(|part| part.record().is_some()));
        let claim = |&id| Action::Claim(id, parts[&id].spec.label());
        self.actions.extend(self.nameless.iter().map(claim));
    }

    pub(super) fn claimed_for_restored(&mut self, id: RegionId, result: &Result<()>) {
        if result.is_ok() && self.nameless.remove(&id) {
            self.parts.entry(id).and_modify(|part| part.holds_name = true);
        }
    }

    /// Whether a part is here, in whatever stage.
    pub fn has(&self, id: RegionId) -> bool {
        self.parts.contains_key(&id)
    }
}
