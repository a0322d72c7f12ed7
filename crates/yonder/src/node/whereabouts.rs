//! Asking members where the directory has gone.

use std::sync::{Arc, mpsc};

use yonder_fabric::wait::Deadline;
use yonder_fabric::{Context, Error, ErrorKind, Result, error};

use super::dial::Dialled;
use super::shared::Shared;
use crate::protocol::{Hello, random_id};

/// How many daemons are asked in each try, and how many of the addresses that the node was given.
const WITNESSES: usize = 3;

/// The first address that anyone names. All are asked at once, so silent ones delay no answer.
pub fn ask_around(shared: &Arc<Shared>, deadline: Deadline) -> Result<String> {
    let (sender, answers) = mpsc::channel();
    for address in witnesses(shared) {
        let (sender, node) = (sender.clone(), shared.clone());
        shared.chores.run(move || {
            let answer = ask(&node, &address, deadline);
            let _ = sender.send(answer.context(format_args!("cannot join through {address}")));
        });
    }
    drop(sender);
    let mut failure = error!(Unreachable, "no member answers");
    while let Ok(answer) = answers.recv_timeout(deadline.left()) {
        match answer {
            Err(cause) if is_silence(&failure) => failure = cause,
            Err(_) => {}
            found => return found,
        }
    }
    Err(failure)
}

/// A refusal says more than this does.
pub fn is_silence(cause: &Error) -> bool {
    matches!(cause.kind(), ErrorKind::Unreachable | ErrorKind::TimedOut)
}

fn ask(shared: &Shared, address: &str, deadline: Deadline) -> Result<String> {
    let connection = Dialled::tcp(address, deadline)?.start(shared, |_, _| {})?;
    Ok(connection.ask::<Option<String>>(Hello::Locate, deadline)?.unwrap_or_else(|| address.into()))
}

fn witnesses(shared: &Shared) -> Vec<String> {
    let some = |mut addresses: Vec<String>| {
        addresses.sort_by_cached_key(|_| random_id());
        addresses.into_iter().take(WITNESSES)
    };
    let daemons = (shared.roster.read().up())
        .filter(|member| !member.guest && *member.node.name != shared.options.name)
        .map(|member| member.address.clone())
        .collect();
    let last = shared.directory.lock().address.clone();
    let mut all: Vec<_> =
        some(daemons).chain(some(shared.options.join.clone())).chain([last]).collect();
    all.sort();
    all.dedup();
    all
}
