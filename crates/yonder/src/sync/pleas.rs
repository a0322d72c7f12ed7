//! What clients ask of a warden, in version 1. Each is one call, in postcard, answered by a
//! `Result<Verdict>`.

use serde::{Deserialize, Serialize};

use crate::ClientId;
use crate::protocol::Parcel;

#[derive(Debug, Serialize, Deserialize)]
pub struct Plea {
    /// The client's own number for its seat.
    pub seat: u64,
    pub wish: Wish,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Wish {
    /// Takes a seat at a barrier of `parties`, or with none at a lock. Gives `Seated` or `Done`.
    Join {
        name: String,
        stamp: u64,
        parties: Option<u32>,
    },
    /// Gives up the seat, and whatever it holds or waits for.
    Leave,
    /// Gives `Granted`, or without `wait` perhaps `Done`.
    Acquire {
        wait: bool,
    },
    Release,
    /// Undoes whatever the seat has done or may yet do, by giving it another number. Gives `Seated`.
    Reset,
    /// Gives `Round`.
    Arrive {
        attempt: u64,
    },
    /// Gives that attempt's outcome if it has one, and otherwise `Done`.
    Withdraw {
        attempt: u64,
    },
    /// Gives `Count`.
    Waiting,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Done,
    /// A fencing number is `base` and the word's count together.
    Seated {
        number: u16,
        base: u64,
        word: Parcel,
    },
    Granted {
        word: u64,
        dead_holder: Option<ClientId>,
    },
    Round(u64),
    Count(u64),
}
