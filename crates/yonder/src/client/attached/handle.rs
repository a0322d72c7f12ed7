//! An attached client's handle of a region, whose pieces the daemon binds.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::Result;
use yonder_fabric::link::Route;
use yonder_fabric::wait::Deadline;

use super::Attached;
use crate::client::backend::{Binder, Bound};
use crate::lifecycle::Description;
use crate::protocol::{Binding, ClientRequest, Deed, Reply};

pub struct Handle {
    pub client: Arc<Attached>,
    pub number: u64,
    pub patience: Duration,
}

impl Binder for Handle {
    fn bind(
        &self,
        of: &Description,
        extent: u32,
        nic_atomics: bool,
        deadline: Deadline,
    ) -> Result<Bound> {
        let moves = self.client.hearer.moves_of(of.spec.id);
        let moves = Some((moves.clone(), moves.load(std::sync::atomic::Ordering::SeqCst)));
        match self.client.ask(
            ClientRequest::Bind { handle: self.number, extent: (of.version, extent), nic_atomics },
            deadline,
        )? {
            Binding::Mapped { session, location, key, pass } => {
                let pool = self.client.map(session, location.pool, deadline)?;
                Bound::mapped(pool, key, pass, location, of.extents[extent as usize].1)
            }
            Binding::Channel { session, lanes, kind, encrypted, grant } => Ok(Bound {
                route: Route::Linked(self.client.channel(session, lanes, deadline)?, grant),
                tally: None,
                moves,
                kind,
                encrypted,
            }),
        }
    }

    fn perform(&self, deed: Deed, other: Option<&dyn Binder>, deadline: Deadline) -> Result<Reply> {
        let other = other
            .and_then(|other| (other as &dyn Any).downcast_ref::<Self>())
            .map(|other| other.number);
        Ok(self
            .client
            .exchange(ClientRequest::Deed { handle: self.number, deed, other }, vec![], deadline)?
            .0)
    }

    fn set_patience(&mut self, patience: Duration) {
        self.patience = patience;
    }

    fn domain(&self) -> usize {
        self.client.domain()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let number = self.number;
        self.client.release(move || ClientRequest::Close(number), self.patience);
    }
}
