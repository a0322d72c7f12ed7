//! The start of a control connection, and its frames.

use std::time::Duration;

use yonder_fabric::error;
use yonder_fuzz::Fuzz;

use super::framing::{frame, parse_frame, parse_preface, preface};
use super::versions::Version::First;
use super::*;
use crate::RegionOptions;

#[test]
fn prefaces() {
    Fuzz::from([preface()]).run(|input| {
        let parsed = parse_preface(input);
        let Ok(Some((len, version))) = parsed else { return false };
        let [lowest, highest] = [6, 8].map(|at| u16::from_le_bytes([input[at], input[at + 1]]));
        assert!(
            input.starts_with(b"YONDER") && version == First && (lowest..=highest).contains(&1)
        );
        assert!((0..len).all(|cut| matches!(parse_preface(&input[..cut]), Ok(None))));
        true
    });
}

/// The input is a frame's body. Its cost in memory is bounded by its own length, not by those that it claims.
#[test]
fn frames() {
    let create = ClientRequest::Create {
        size: 300,
        options: RegionOptions::named("a").on(["n2"]),
        buffer: None,
    };
    let record = crate::lifecycle::sample_record(0);
    let seeds = [
        Message::Ask(1, Hello::Attach.into()),
        Message::Ask(2, Request::Client(create, Duration::from_secs(9))),
        Message::Ask(3, RegionRequest::Commit(record.clone().into()).into()),
        Message::Answer(4, Ok((5, record.describe(1, crate::Access::Read)).into())),
        Message::Answer(5, Err(error!(Stale, "it has gone"))),
        Message::Notice(Notice::Down(NodeId(6))),
    ];
    let body = |message: &Message| frame(message, 0, First).split_off(5);
    Fuzz::from(seeds.iter().map(body)).mutations(5000).run(|input| {
        let framed = [&(input.len() as u32).to_le_bytes()[..], &[2], input].concat();
        assert!(matches!(parse_frame(&framed[..framed.len() - 1], input.len(), First), Ok(None)));
        assert!(input.is_empty() || parse_frame(&framed, input.len() - 1, First).is_err());
        let Ok(parsed) = parse_frame(&framed, input.len(), First) else { return false };
        let parsed = parsed.expect("a whole frame is a message or an error");
        assert_eq!((parsed.len, parsed.fds), (framed.len(), 2));
        let again = frame(&parsed.message, 2, First);
        assert_eq!(
            frame(&parse_frame(&again, again.len(), First).unwrap().unwrap().message, 2, First),
            again
        );
        true
    });
}
