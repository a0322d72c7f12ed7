//! A service or group as its callers see it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use yonder_fabric::wait::{Deadline, lazy_deadline};
use yonder_fabric::{Context, Result};

use super::call::Delivering;
use super::exchange::{Exchange, Manner};
use super::line::{Goal, Line};
use super::wire::{Body, Kind};
use super::{Call, Delivery, Message, Reply};
use crate::{Address, Buffer, LinkKind};

/// A handle for calling and messaging a service or group.
///
/// Clones are the same handle, and any thread may use one. When the service restarts or moves, what
/// was under way fails and is not repeated. Later requests find it again, and wait for it up to
/// their deadline. Dropping the last clone waits up to 2 s for messages that are still on their way.
#[derive(Clone)]
pub struct Target {
    pub(super) line: Arc<Line>,
    pub(super) timeout: Duration,
}

impl Target {
    /// The name that it follows, if it is not bound to one address.
    pub fn name(&self) -> Option<&str> {
        self.line.name()
    }

    /// The address that it is bound to, if it doesn't follow a name.
    pub fn address(&self) -> Option<Address> {
        match self.line.aim.goal {
            Goal::Address(address) => Some(address),
            Goal::Name(_) => None,
        }
    }

    /// The link of its connection, if it has one at this moment.
    pub fn link(&self) -> Option<LinkKind> {
        Some(self.line.live_leg()?.connected.get()?.reached.link)
    }

    /// Whether that link is encrypted.
    pub fn is_encrypted(&self) -> bool {
        self.line
            .live_leg()
            .is_some_and(|leg| leg.connected.get().is_some_and(|to| to.reached.encrypted))
    }

    /// The same handle with another limit on the time of each request.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { line: self.line.clone(), timeout }
    }

    /// Calls the service, or any member of the group, and waits for the reply. A call runs at most once.
    #[inline]
    pub fn call<'a>(&self, message: impl Into<Message<'a>>) -> Result<Reply> {
        let message = message.into();
        let plain = message.as_plain().and_then(|bytes| self.call_plainly(bytes));
        plain.unwrap_or_else(|| self.run(Kind::Call, message))
    }

    /// What [`Self::run`] does for one short item and one service, with no count of references to
    /// keep. Nothing has been sent if this gives up.
    fn call_plainly(&self, bytes: &[u8]) -> Option<Result<Reply>> {
        let leg = self.line.only_leg()?;
        let id = leg.start(Kind::Call, false, &[bytes], false).ok()?.ok()??;
        Some(match leg.wait(id, lazy_deadline(self.timeout)) {
            Ok(Body { listed: false, bytes }) => Ok(Reply::of_one(bytes)),
            outcome => {
                Exchange::plain(leg.clone(), Some(id)).finish(&self.line, outcome, self.timeout)
            }
        })
    }

    /// Starts a [`call`](Self::call). The message's slices are free again when this returns.
    #[inline]
    pub fn call_async<'a>(&self, message: impl Into<Message<'a>>) -> Call {
        self.start(Kind::Call, &message.into(), None, None)
    }

    /// Starts a call whose reply lands in `return_buffer`, which [`Reply::into_buffer`] hands back.
    /// The service may write a long reply there itself, while this program does other things.
    pub fn call_into<'a>(&self, message: impl Into<Message<'a>>, return_buffer: Buffer) -> Call {
        self.start(Kind::Call, &message.into(), Some(return_buffer), None)
    }

    /// Sends a message. In a group it goes to the same member for as long as that lives.
    ///
    /// A short one returns once it is on its way, and waits while this client's share of the receiver
    /// is full. A long one returns once it has been pulled. If earlier messages were lost or refused,
    /// this fails once to say so, and sends nothing.
    #[inline]
    pub fn send<'a>(&self, message: impl Into<Message<'a>>) -> Result<()> {
        self.run(Kind::Message, message.into()).map(drop)
    }

    /// Starts a [`send`](Self::send) that ends when the receiving program has the message.
    #[inline]
    pub fn send_async<'a>(&self, message: impl Into<Message<'a>>) -> Delivery {
        Delivery(Delivering::Message(self.start(Kind::Confirmed, &message.into(), None, None)))
    }

    /// Waits until the receiving program has taken all earlier messages, and fails if some were lost
    /// or refused.
    pub fn flush(&self) -> Result<()> {
        // Nothing is under way to a service that has ended, so there is no waiting for the next one.
        if !self.line.has_ended() {
            self.run(Kind::Flush, Message::from(&[]))?;
        }
        self.line.report_loss().context(&self.line)
    }

    /// A handle of each present member, bound to its address. This asks the directory.
    pub fn members(&self) -> Result<Vec<Self>> {
        let members = self.line.members(Deadline::after(self.timeout)).context(&self.line)?;
        Ok(members.into_iter().map(|line| Self { line, timeout: self.timeout }).collect())
    }

    /// Calls all [members](Self::members) at once, and gives each one's reply or error.
    pub fn call_all<'a>(
        &self,
        message: impl Into<Message<'a>>,
    ) -> Result<Vec<(Address, Result<Reply>)>> {
        self.to_all(Kind::Call, &message.into())
    }

    /// Sends a message to all [members](Self::members), and waits until each has it or has failed.
    pub fn send_all<'a>(
        &self,
        message: impl Into<Message<'a>>,
    ) -> Result<Vec<(Address, Result<()>)>> {
        let outcomes = self.to_all(Kind::Confirmed, &message.into())?;
        Ok(outcomes.into_iter().map(|(address, outcome)| (address, outcome.map(drop))).collect())
    }

    fn to_all(&self, kind: Kind, message: &Message) -> Result<Vec<(Address, Result<Reply>)>> {
        let members = self.members()?;
        Ok(members.iter().filter_map(Self::address).zip(to_each(&members, kind, message)).collect())
    }

    #[inline]
    fn run(&self, kind: Kind, message: Message) -> Result<Reply> {
        let manner = Manner { kind, return_buffer: None, may_gather: false, timeout: self.timeout };
        let exchange = Exchange::start(&self.line, &message, manner).context(&self.line)?;
        drop(message);
        let outcome = exchange.wait(lazy_deadline(self.timeout));
        exchange.finish(&self.line, outcome, self.timeout)
    }

    #[inline]
    fn start(
        &self,
        kind: Kind,
        message: &Message,
        return_buffer: Option<Buffer>,
        deadline: Option<Deadline>,
    ) -> Call {
        let manner =
            Manner { kind, return_buffer, may_gather: deadline.is_none(), timeout: self.timeout };
        Call::new(&self.line, Exchange::start(&self.line, message, manner), self.timeout, deadline)
    }
}

/// Calls all `targets` at once, and gives each one's reply or error, in their order.
pub fn multicast<'t, 'a>(
    targets: impl IntoIterator<Item = &'t Target>,
    message: impl Into<Message<'a>>,
) -> Vec<Result<Reply>> {
    to_each(targets, Kind::Call, &message.into())
}

fn to_each<'t>(
    targets: impl IntoIterator<Item = &'t Target>,
    kind: Kind,
    message: &Message,
) -> Vec<Result<Reply>> {
    let start =
        |target: &Target| target.start(kind, message, None, Some(Deadline::after(target.timeout)));
    let calls: Vec<_> = targets.into_iter().map(start).collect();
    calls.into_iter().map(Call::wait).collect()
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").field("name", &self.name()).field("link", &self.link()).finish()
    }
}
