//! Bringing durable regions back from their files: at the start, and after an expulsion.

use std::collections::BTreeSet;
use std::sync::Arc;

use yonder_fabric::{Context, ErrorKind, Result};

use super::{Control, Event};
use crate::durable::Part;
use crate::lifecycle::{Place, Share};
use crate::node::shared::Shared;
use crate::protocol::RegionId;

#[derive(Default)]
pub struct Restoring {
    under_way: BTreeSet<RegionId>,
    /// Those whose trouble has been logged. They are tried again at each tick.
    troubled: BTreeSet<RegionId>,
}

impl Control {
    /// A node that cannot have all its regions back does not start.
    pub fn restore_at_start(&mut self) -> Result<()> {
        let parts = self.shared.vault.iter().flat_map(|vault| vault.aside()).collect::<Vec<_>>();
        parts.iter().try_for_each(|part| self.take_back(part, &load(&self.shared, part)?))
    }

    /// Goes on with whatever is not back yet.
    pub(super) fn restore(&mut self) {
        for part in self.shared.vault.iter().flat_map(|vault| vault.aside()) {
            if !self.holder.has(part.id) && self.restoring.under_way.insert(part.id) {
                let shared = self.shared.clone();
                self.shared.chores.run(move || {
                    let places = load(&shared, &part);
                    shared.send(Event::Loaded(part, places));
                });
            }
        }
        self.holder.claim_for_restored();
    }

    pub(super) fn loaded(&mut self, part: &Part, places: Result<Vec<Place>>) {
        self.restoring.under_way.remove(&part.id);
        match places.and_then(|places| self.take_back(part, &places)) {
            Err(cause) if self.restoring.troubled.insert(part.id) => tracing::error!("{cause}"),
            Err(_) => {}
            Ok(()) => self.holder.claim_for_restored(),
        }
    }

    pub(super) fn note_claim(&mut self, id: RegionId, result: &Result<()>) {
        if result.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::AlreadyExists)
            && let Ok(record) = self.holder.record(id)
            && record.spec.durable
            && self.restoring.troubled.insert(id)
        {
            let region = &*record.spec.label();
            tracing::warn!(region, "a durable region is kept, but another has taken its name");
        }
    }

    fn take_back(&mut self, part: &Part, places: &[Place]) -> Result<()> {
        let Some(label) = part.label() else { return Ok(()) };
        let record = label.record(part.id, &self.shared.node(), places)?;
        self.holder.restore(Arc::new(record), places.iter().map(|place| place.key).collect());
        part.mark_served();
        Ok(())
    }
}

/// May block.
fn load(shared: &Shared, part: &Part) -> Result<Vec<Place>> {
    let Some(label) = part.label() else { return Ok(vec![]) };
    let share = Share::Fresh { least: label.own_len(), most: label.own_len() };
    let places = shared.allocate_part(&label.spec(part.id)?, share).and_then(|places| {
        let loaded = part.load(&shared.storage.extents, &places);
        if loaded.is_err() {
            shared.reclaim(&places.iter().map(|place| place.key).collect::<Vec<_>>());
        }
        loaded.map(|()| places)
    });
    places.context(format_args!("cannot bring back region {:?} of {:?}", label.name, label.tenant))
}
