//! A server in a process of its own, for tests of the caller's side.

use std::str;

use yonder::{Address, ClientId, Message, Request, ServiceOptions, Target};

use super::{Actor, Parent, Script};

/// Answers each call with its own items. Dropping it kills it with SIGKILL.
///
/// It answers the call `who` with its client's identity, and never answers `hang`. It says that
/// call, and the text of every message, to the test.
pub struct Echo {
    pub actor: Actor,
    pub address: Address,
    pub client: ClientId,
}

impl Echo {
    /// Returns once the process that `spawn` starts is serving `name`.
    pub fn serve(name: &str, spawn: impl FnOnce(Script) -> Actor) -> Self {
        Self::start(name, false, spawn(run))
    }

    /// The same, for a member of the group `name`.
    pub fn join(name: &str, spawn: impl FnOnce(Script) -> Actor) -> Self {
        Self::start(name, true, spawn(run))
    }

    fn start(name: &str, group: bool, mut actor: Actor) -> Self {
        actor.say(name);
        actor.say(group);
        Self { address: actor.hear(), client: actor.hear(), actor }
    }
}

fn run(parent: &mut Parent) {
    let client = parent.connect();
    let name: String = parent.hear();
    let options = if parent.hear() { ServiceOptions::group } else { ServiceOptions::named };
    let service = client.serve_with(&options(&name)).unwrap();
    parent.say(service.address());
    parent.say(client.id());
    let mut unanswered = Vec::new();
    let mut request = service.receive().unwrap();
    loop {
        let next = if !request.is_call() || request.bytes() == b"hang" {
            parent.say(str::from_utf8(request.bytes()).unwrap());
            unanswered.push(request);
            service.receive()
        } else if request.bytes() == b"who" {
            service.reply_and_receive(&request, &client.id().to_bytes())
        } else {
            service.reply_and_receive(&request, echo(&request))
        };
        request = next.unwrap();
    }
}

/// A message with the same items as `request`.
pub fn echo(request: &Request) -> Message<'_> {
    request.items().fold(Message::new(), Message::item)
}

/// The client of the [`Echo`] that answers at `target`.
#[track_caller]
pub fn who(target: &Target) -> ClientId {
    ClientId::from_bytes(target.call(b"who").unwrap().bytes().try_into().unwrap())
}
