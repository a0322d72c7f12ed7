//! What a peer can say in a hand-over, and the checks that stand before any use of it.

use yonder::{Address, Plot, Result};
use yonder_fuzz::Fuzz;

use crate::arrival::check;
use crate::runs::Runs;
use crate::segment::Identity;
use crate::wire::{Chart, Offer, ToInbox, ToKeeper, decode, decode_answer, encode, encode_answer};

const SIZE: u64 = 2 << 20;

fn page() -> u64 {
    rustix::param::page_size() as u64
}

/// Sound runs can be used in every way.
fn is_usable(runs: &Runs, size: u64) -> bool {
    runs.is_sound(size, page()) && {
        assert_eq!(runs.within(0..size).count(), runs.iter().len());
        assert_eq!(runs.without(&runs.windows()).bytes(), 0);
        runs.bytes() <= size
    }
}

#[test]
fn hand_overs() {
    let mut runs = Runs::default();
    [0..page(), 3 * page()..5 * page()].into_iter().for_each(|run| runs.push(run));
    let offer = Offer {
        id: 1,
        identity: Identity { name: "s".into(), layout: "words".into(), epoch: 1 },
        plot: Plot { id: [1; 16], stamp: 1, len: SIZE, align: SIZE, within: SIZE..2 * SIZE },
        size: SIZE,
        page_size: page(),
        keeper: Address::from_bytes([1; 16]),
        windows: runs.clone(),
        touched: runs.clone(),
    };
    let seeds = [
        encode(&ToInbox::Offer(offer.into())),
        encode(&ToKeeper::Failed("why".into())),
        encode_answer(&Ok(Chart { used: runs.clone(), windows: runs })),
    ];
    Fuzz::from(seeds).most_bytes(4 << 20).run(|input| {
        let chart: Result<Chart> = decode_answer(input);
        match decode(input) {
            Ok(ToInbox::Offer(offer)) => check(&offer).is_ok_and(|shape| {
                assert!(
                    offer.size <= shape.span as u64
                        && offer.plot.start().checked_add(offer.plot.len).is_some()
                );
                is_usable(&offer.windows, offer.size)
            }),
            _ => {
                decode::<ToKeeper>(input).is_ok()
                    || chart.is_ok_and(|chart| is_usable(&chart.used, SIZE))
            }
        }
    });
}
