//! A version 2 that exists only for the test of upgrades.
//!
//! Every request names the process that sent it, and every answer ends with its number. Neither
//! version can read the other's.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use yonder_fabric::Result;

use crate::protocol::{self, Notice, Reply, Request};

/// With `YONDER_ONLY_PROTOCOL_2` set, this stands for a later release that has dropped version 1.
pub fn spoken() -> RangeInclusive<u16> {
    if std::env::var_os("YONDER_ONLY_PROTOCOL_2").is_some() { 2..=2 } else { 1..=2 }
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Notice(Notice),
    Ask { process: u32, request: Request, number: u64 },
    Answer(Result<Reply>, u64),
}

impl From<&protocol::Message> for Message {
    fn from(message: &protocol::Message) -> Self {
        match message {
            protocol::Message::Notice(notice) => Self::Notice(notice.clone()),
            protocol::Message::Ask(number, request) => {
                Self::Ask { process: std::process::id(), request: request.clone(), number: *number }
            }
            protocol::Message::Answer(number, reply) => Self::Answer(reply.clone(), *number),
        }
    }
}

impl From<Message> for protocol::Message {
    fn from(message: Message) -> Self {
        static HEARD: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
        match message {
            Message::Notice(notice) => Self::Notice(notice),
            Message::Ask { process, request, number } => {
                if matches!(request, Request::Region(_)) && HEARD.lock().insert(process) {
                    tracing::info!("process {process} asks about regions in version 2");
                }
                Self::Ask(number, request)
            }
            Message::Answer(reply, number) => Self::Answer(number, reply),
        }
    }
}
