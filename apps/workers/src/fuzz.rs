//! What masters and workers read from each other.

use std::time::Duration;

use yonder::{ClientId, Error, ErrorKind, Result};
use yonder_fuzz::Fuzz;

use crate::wire::{self, Opened, What};

#[test]
fn requests() {
    let job = ClientId::from_bytes([7; 16]);
    let open = What::Open { kind: "count".into(), timeout: Duration::from_secs(40) };
    let asks = [open, What::Start { index: 1, workers: 2 }];
    Fuzz::from(asks.map(|what| wire::request(job, what, &"body").unwrap())).run(|bytes| {
        let Ok((ask, _)) = wire::parse_request(bytes) else { return false };
        let again = wire::encode(&(wire::VERSION, &ask)).unwrap();
        assert_eq!(wire::parse_request(&again).unwrap(), (ask, &[][..]));
        true
    });
}

#[test]
fn answers() {
    let opened = Opened { client: ClientId::from_bytes([7; 16]), node: "n1".into(), pid: 9 };
    let refusal = Err::<(), _>(Error::new(ErrorKind::Busy, "not now"));
    Fuzz::from([wire::answer(Ok(opened)), wire::answer(refusal)]).run(|bytes| {
        let Ok(outcome) = wire::decode::<Result<Opened>>(bytes) else { return false };
        let once = wire::answer(outcome);
        assert_eq!(wire::answer(wire::parse_answer::<Opened>(&once)), once);
        true
    });
}
