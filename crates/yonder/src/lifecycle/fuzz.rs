//! What trusts a record once it has been decoded.

use std::sync::Arc;

use yonder_fabric::memory::Key;
use yonder_fuzz::Fuzz;

use super::{Holding, Place, Record, Right, Spec};
use crate::protocol::{NodeId, NodeRef, RegionId};
use crate::{Access, Atomics};

/// A region of 192 bytes in three holdings, which after some `moves` are cut elsewhere.
pub fn sample_record(moves: u64) -> Record {
    let spec = Spec {
        durable: false,
        id: RegionId([1; 16]),
        tenant: "t".into(),
        name: Some("r".into()),
        size: 192,
        atomics: Atomics::Cpu,
        tied_to: None,
    };
    let holding = |(start, end, node): (u64, u64, u64)| Holding {
        start,
        len: end - start,
        epoch: moves * node,
        holder: NodeRef { id: NodeId(node), name: "n".into() },
        place: Place { key: Key { slot: 0, tag: 1 + node }, len: 192, location: None },
        offset: start,
    };
    let cut = 64 + 8 * moves;
    let right = Right { stamp: (moves, NodeId(0)), access: Some(Access::Read) };
    Record {
        spec: Arc::new(spec),
        holdings: [(0, cut, 0), (cut, 128, 1), (128, 192, 0)].map(holding).into(),
        rights: [("other".into(), right)].into(),
    }
}

/// The input is two copies of a record, which are merged.
#[test]
fn records() {
    let seed = |(ours, theirs)| {
        postcard::to_stdvec(&(sample_record(ours), sample_record(theirs))).unwrap()
    };
    Fuzz::from([(0, 1), (2, 0)].map(seed)).mutations(5000).run(|input| {
        let Ok((ours, theirs)) = postcard::from_bytes::<(Record, Record)>(input) else {
            return false;
        };
        let merged = ours.merged(&theirs);
        assert_eq!(merged.merged(&theirs), merged);
        for record in [&merged, &ours.with(ours.holdings.last().cloned())] {
            assert_eq!(
                record.holdings.iter().map(|holding| holding.len).sum::<u64>(),
                ours.spec.span()
            );
            let (description, info) =
                (record.describe(0, Access::Read), record.info(&ours.spec.tenant));
            assert!(!info.unwrap().nodes.is_empty());
            // What a node makes of sound records must be sound to the next.
            let sent = (record.clone(), description);
            assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&sent).unwrap()), Ok(sent));
        }
        for Holding { start, epoch, .. } in &ours.holdings {
            let newest =
                if ours.spec.size == theirs.spec.size { theirs.at(*start).epoch } else { 0 };
            assert_eq!(merged.at(*start).epoch, newest.max(*epoch));
        }
        true
    });
}
