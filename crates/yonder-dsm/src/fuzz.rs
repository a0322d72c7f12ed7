//! What homes and holders take from each other.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Instant;

use yonder::{Address, ClientId, Result};
use yonder_fuzz::{Fuzz, script, steps};

use crate::SpaceOptions;
use crate::home::ledger::{Case, LONGEST_RELEASE, Ledger};
use crate::home::pages::Pages;
use crate::layout::Layout;
use crate::wire::{Description, Member, Request, Ticket, decode, encode};

fn layout() -> Layout {
    let page = rustix::param::page_size();
    Layout::of(&SpaceOptions::new(7 * page + 1).homes(2).stripe(2 * page)).unwrap()
}

/// How many releases are under way on each slot.
impl Pages for &RefCell<Vec<u32>> {
    fn announce(&mut self, slots: &[Range<usize>]) -> Result<Range<u64>> {
        slots.iter().flat_map(Range::clone).for_each(|slot| self.borrow_mut()[slot] += 1);
        Ok(0..1)
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let slots = layout().pages_of(&(offset..offset + bytes.len()));
        assert!(!self.borrow()[slots].contains(&0), "readers were not warned of a write");
        Ok(())
    }

    fn settle(&mut self, slots: &[Range<usize>]) -> Result<()> {
        for slot in slots.iter().flat_map(Range::clone) {
            let count = &mut self.borrow_mut()[slot];
            *count = count.checked_sub(1).expect("a slot was settled twice");
        }
        Ok(())
    }
}

type Mock<'a> = Ledger<&'a RefCell<Vec<u32>>, ()>;

fn client(choice: u8) -> ClientId {
    ClientId::from_bytes([choice % 2; 16])
}

fn serve(ledger: &mut Mock, client: ClientId, message: &[u8]) -> Result<()> {
    let ((request, bytes), ticket) = (decode(message)?, |number| Ticket { client, number });
    match request {
        Request::Acquire { number, ranges, waits } => {
            ledger.acquire(ticket(number), ranges, &mut waits.then_some(()))?;
        }
        Request::Stage { number, pieces } => ledger.stage(ticket(number), 0, pieces, bytes)?,
        Request::Prepare { number, attempt, staged, parties } => {
            ledger.prepare(
                Case { ticket: ticket(number), attempt, parties },
                staged,
                Instant::now(),
            )?;
        }
        Request::Commit { number, attempt } => ledger.commit(ticket(number), attempt, ()),
        Request::Yield { number, may_be_committed } => {
            ledger.give_up(ticket(number), may_be_committed)
        }
        Request::Forget { numbers } => numbers.into_iter().for_each(|it| ledger.forget(ticket(it))),
        Request::Hurry => ledger.hurry(Instant::now() + LONGEST_RELEASE),
        Request::Inquire { ticket, attempt, gone } => _ = ledger.inquire(ticket, attempt, &gone),
        Request::Tell { ticket, attempt, from } => ledger.hear(ticket, attempt, from),
        Request::Describe | Request::Join { .. } | Request::Stop => {}
    }
    Ok(())
}

/// Whatever two clients have sent, their deaths leave every page readable and every byte free.
#[test]
fn requests() {
    let (number, attempt, parties) = (1, 1, [1, 2].map(|it| Address::from_bytes([it; 16])));
    let (ticket, from) = (Ticket { client: client(0), number }, parties[1]);
    let acquire = encode(&Request::Acquire { number, ranges: vec![2..9, 20..30], waits: true });
    let stage =
        [encode(&Request::Stage { number, pieces: vec![3..5, 20..21] }), b"abc".into()].concat();
    let prepare = encode(&Request::Prepare { number, attempt, staged: 3, parties: parties.into() });
    let start = [(0, acquire.clone()), (1, acquire), (0, stage), (0, prepare)];
    let ends = [
        [Request::Commit { number, attempt }, Request::Forget { numbers: vec![number] }],
        [
            Request::Inquire { ticket, attempt, gone: vec![] },
            Request::Tell { ticket, attempt, from },
        ],
        [Request::Hurry, Request::Yield { number, may_be_committed: true }],
    ];
    let seeds =
        ends.map(|end| script(start.clone().into_iter().chain(end.map(|it| (0, encode(&it))))));
    Fuzz::from(seeds).mutations(5000).run(|input| {
        let unsettled = RefCell::new(vec![0; layout().slots()]);
        let mut ledger = Mock::new(&unsettled, layout());
        let refusals =
            steps(input).filter(|&(choice, it)| serve(&mut ledger, client(choice), it).is_err());
        let is_accepted = refusals.count() == 0;
        (0..2).for_each(|choice| ledger.bury(client(choice)));
        for case in std::mem::take(&mut ledger.outbox.inquiries) {
            ledger.dismiss(case.ticket, case.attempt);
        }
        assert!(unsettled.borrow().iter().all(|&count| count == 0));
        let all = Vec::from_iter(Some(0..layout().size));
        assert_eq!(ledger.acquire(ticket, all, &mut None).unwrap(), None);
        is_accepted
    });
}

#[test]
fn descriptions() {
    let home = Member { address: Address::from_bytes([1; 16]), node: "n1".into() };
    let seed = Description { layout: layout(), base: 1 << 40, homes: vec![Some(home), None] };
    Fuzz::from([encode(&seed)]).most_bytes(4 << 20).run(|bytes| {
        let described = decode::<Description>(bytes).and_then(|it| it.0.checked());
        let Ok(Description { layout, homes, .. }) = described else { return false };
        let (home, slot) = layout.locate(layout.pages() - 1);
        assert!(home < homes.len() && layout.data_at(slot + 1) <= layout.region_size());
        true
    });
}
