//! What etcd, or whatever answers in its place, may reply.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use yonder_fuzz::Fuzz;

use super::Incumbent;
use super::wire::{Lease, Range, Renewal, Token, Transaction, parse_reply};
use crate::directory::fuzz::serve_from;
use crate::directory::{Change, Saved};

/// Text between backticks is put in base 64, so that mutations reach the keys and values inside a reply.
#[test]
fn replies() {
    let seeds = [
        r#"{"header":{},"more":true,"kvs":[{"key":"`head`","value":"`{"epoch":7,"stamp_ceiling":9,"version":1}`"},
            {"key":"`leases/t/2`","value":"`{"millis":2000}`","mod_revision":"3"},
            {"key":"`records/t/a`","value":"`{"lease":2,"value":"AGhp","version":5}`"}]}"#,
        r#"{"header":{},"kvs":[{"key":"`server`","value":"`{"node":{"id":1,"name":"n1"},"address":"a:1"}`"}]}"#,
        r#"{"header":{"revision":"8"},"succeeded":true,"responses":[{"response_range":{"kvs":[{"mod_revision":"4"}]}}]}"#,
        r#"{"header":{},"ID":"-5","TTL":"4","token":"t","result":{"ID":"5","TTL":"4"}}"#,
        r#"{"error":{"grpc_code":14,"message":"no leader"}}"#,
    ];
    Fuzz::from(seeds).most_bytes(4 << 20).run(|input| {
        let parts = input.split(|&byte| byte == b'`').zip([false, true].into_iter().cycle());
        let encoded = |(part, is_inner): (&[u8], _)| {
            if is_inner { BASE64_STANDARD.encode(part).into() } else { part.to_vec() }
        };
        let body: Vec<u8> = parts.flat_map(encoded).collect();
        assert!(
            !matches!(parse_reply::<Value>(false, &body), Some(Ok(_))),
            "a failure passed for a success"
        );
        let _ = (
            parse_reply::<Lease>(true, &body),
            parse_reply::<Renewal>(true, &body),
            parse_reply::<Token>(true, &body),
        );
        if let Some(Ok(outcome)) = parse_reply::<Transaction>(true, &body) {
            let is_said = serde_json::from_slice::<Value>(&body).unwrap()["succeeded"] == true;
            assert_eq!(outcome.succeeded, is_said);
            assert_eq!(outcome.revision_read(body.len()), None);
        }
        let Some(reply) = parse_reply::<Range>(true, &body) else { return false };
        let mut saved = Saved::new(1);
        for entry in
            reply.inspect_err(|refusal| assert_ne!(refusal.code, 0)).unwrap_or_default().kvs
        {
            let key = String::from_utf8_lossy(&entry.key);
            let _ = entry.parse::<Incumbent>();
            entry
                .parse()
                .and_then(|value| Change::decode(&key, value))
                .into_iter()
                .for_each(|change| saved.apply(change));
        }
        serve_from(saved);
        true
    });
}
