//! A handle, on any description of its region.

use std::sync::Arc;

use yonder_fabric::link::Route;
use yonder_fabric::memory::{Extents, Key, Mapping, PoolView, TableView, Window};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};
use yonder_fuzz::Fuzz;

use super::Region;
use crate::client::{Binder, Bound};
use crate::lifecycle::{Description, sample_record};
use crate::node::fixture::{AGES, Cluster, encode};
use crate::protocol::{Deed, Reply};
use crate::{Access, LinkKind};

/// Stands in for a node, and maps every extent to the start of one pool of zeros.
struct Mapper(Arc<PoolView>, Key);

impl Binder for Mapper {
    fn set_patience(&mut self, _: std::time::Duration) {}

    fn bind(&self, of: &Description, extent: u32, _: bool, _: Deadline) -> Result<Bound> {
        let window = Window::new(self.0.clone(), self.1, self.1, 0, of.extents[extent as usize].1)?;
        Ok(Bound {
            route: Route::Mapped(window),
            kind: LinkKind::Shm,
            encrypted: false,
            tally: None,
            moves: None,
        })
    }

    fn perform(&self, _: Deed, _: Option<&dyn Binder>, _: Deadline) -> Result<Reply> {
        Err(error!(Unsupported, "there is no node"))
    }

    fn domain(&self) -> usize {
        0
    }
}

/// A read that succeeds must have filled every byte.
#[test]
fn descriptions() {
    let (cluster, extents) = (Cluster::start(), Extents::new().unwrap());
    let (client, key) = (cluster.operator(), extents.issue_pass().unwrap());
    let table = Arc::new(TableView::open(extents.share_table().unwrap()).unwrap());
    let pool =
        Arc::new(PoolView::open(Mapping::create("pool", 1 << 16).unwrap().1, table).unwrap());
    let seed = |moves| encode(&(sample_record(moves).describe(0, Access::Master), 56_u64, 100_u8));
    Fuzz::from([0, 1].map(seed)).mutations(3000).run(|input| {
        let Ok((description, offset, len)) = postcard::from_bytes::<(Description, u64, u8)>(input)
        else {
            return false;
        };
        let region = Region::new(
            client.core.clone(),
            (Box::new(Mapper(pool.clone(), key)), description),
            AGES,
        );
        let Ok(region) = region.connect(client.deadline()) else { return false };
        assert_eq!(region.placement().iter().map(|run| run.len).sum::<u64>(), region.size());
        let mut bytes = vec![1; len.into()];
        let read = region.read(offset, &mut bytes);
        assert!(read.is_err() || !bytes.contains(&1), "a read has left bytes out");
        assert_eq!(region.fetch_add(offset, 0).unwrap_or(0), 0);
        region.done_with(offset, len.into());
        read.is_ok()
    });
}
