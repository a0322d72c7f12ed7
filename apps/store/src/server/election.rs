//! Which of a store's servers is in charge. Safety does not rest on this: each recovery fences the
//! server before it, and only one of two at once can write the manifest.

use std::time::Duration;

use yonder::{ClientId, Death, ErrorKind, Lease, Record, Result};

use crate::registry::{OWNER, Registry, STANDBY};

/// How long word of an owner's end may take.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Candidate {
    pub registry: Registry,
    lease: Lease,
    owner: Option<Death>,
    is_standing_by: bool,
}

impl Candidate {
    pub fn new(registry: Registry, lease: Duration) -> Result<Self> {
        let lease = registry.client.records().lease(lease)?;
        Ok(Self { registry, lease, owner: None, is_standing_by: false })
    }

    pub fn is_sound(&self) -> bool {
        !self.lease.has_ended()
    }

    /// Whether this server is in charge. If another is, this waits a moment for its end.
    pub fn try_to_lead(&mut self) -> Result<bool> {
        let me = self.registry.client.id();
        let owner = self.registry.get(OWNER)?;
        let client_of = |it: &Record| Some(ClientId::from_bytes(*it.value.first_chunk()?));
        let may_take = match owner.as_ref().and_then(client_of) {
            Some(owner) if owner == me => return Ok(true),
            Some(owner) => self.has_ended(owner),
            None => true,
        };
        let standby = format!("{STANDBY}{me}");
        if !may_take {
            if !std::mem::replace(&mut self.is_standing_by, true) {
                self.registry.replace(&standby, None, &[], Some(&self.lease))?;
            }
            return Ok(false);
        }
        let version = owner.map(|owner| owner.version);
        match self.registry.replace(OWNER, version, &me.to_bytes(), Some(&self.lease)) {
            Err(cause) if cause.kind() == ErrorKind::Conflict => Ok(false),
            Err(cause) => Err(cause),
            Ok(_) if std::mem::take(&mut self.is_standing_by) => {
                self.registry.delete(&standby).map(|()| true)
            }
            Ok(_) => Ok(true),
        }
    }

    fn has_ended(&mut self, owner: ClientId) -> bool {
        if self.owner.as_ref().is_none_or(|death| death.client() != owner) {
            self.owner = self.registry.client.with_timeout(4 * PATIENCE).watch(owner).ok();
        }
        self.owner.as_ref().is_some_and(|death| death.wait_within(PATIENCE).is_ok())
    }
}
