//! What a segment's source and target say to each other, in version 1.
//!
//! Each message is a byte for the version and then postcard. New variants go at the end.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yonder::{Address, ClientId, Plot, Request, Result, Target};
use yonder_fabric::error;

use crate::runs::Runs;
use crate::segment::Identity;

const VERSION: u8 = 1;
/// Set in the first byte of an answer.
const ANSWER: u8 = 0x80;
/// Of a request. An offer with the most windows and the longest layout is far below it.
pub const LONGEST_REQUEST: u64 = 32 << 10;

/// Names one hand-over.
pub type Id = u64;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToInbox {
    /// Gives [`Accepted`].
    Offer(Box<Offer>),
    /// Answered once the target owns the segment.
    Transfer(Id),
    /// Gives a [`Verdict`](crate::handover::Verdict).
    Cancel(Id),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub id: Id,
    /// As it will be at the target.
    pub identity: Identity,
    pub plot: Plot,
    pub size: u64,
    pub page_size: u64,
    /// Takes [`ToKeeper`].
    pub keeper: Address,
    /// Each is a region, named by [`window_name`].
    pub windows: Runs,
    /// Some of the pages that will be sent, for a target that sets memory aside.
    pub touched: Runs,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Accepted {
    pub inbox: Address,
    pub client: ClientId,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToKeeper {
    /// Answered once the source wants the rest pulled. It fails if the source goes.
    AwaitClose,
    /// The target has the segment. Gives [`Chart`].
    Chart,
    /// The target will never take it.
    Declined,
    /// The target needs no more pages.
    Finished,
    /// The target has lost pages, for this reason.
    Failed(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chart {
    /// All other pages are zeros.
    pub used: Runs,
    /// For the pages that were first used after the offer. Their numbers follow on from its windows'.
    pub windows: Runs,
}

pub fn window_name(id: Id, number: usize) -> String {
    format!("segment-{id:016x}-{number}")
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, vec![VERSION]).expect("messages always encode")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_after(VERSION, bytes)
}

/// An answer carries errors of its own, so that they keep their kinds.
pub fn encode_answer<T: Serialize>(outcome: &Result<T>) -> Vec<u8> {
    postcard::to_extend(outcome, vec![ANSWER | VERSION]).expect("answers always encode")
}

pub fn decode_answer<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_after::<Result<T>>(ANSWER | VERSION, bytes).map_err(|cause| cause.uncertain(true))?
}

fn decode_after<T: DeserializeOwned>(first: u8, bytes: &[u8]) -> Result<T> {
    let decoded = bytes.strip_prefix(&[first]).and_then(|rest| postcard::from_bytes(rest).ok());
    decoded.ok_or_else(|| {
        error!(
            Incompatible,
            "the other side does not hand over segments, or not in version {VERSION}"
        )
    })
}

pub fn ask<T: DeserializeOwned>(target: &Target, message: &impl Serialize) -> Result<T> {
    decode_answer(&target.call(&encode(message))?)
}

/// An asker that has gone needs no answer.
pub fn answer<T: Serialize>(request: &Request, outcome: Result<T>) {
    let _ = request.reply(&encode_answer(&outcome));
}
