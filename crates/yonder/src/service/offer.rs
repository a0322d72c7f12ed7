//! A request whose receiver has yet to say where its items go.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use yonder_fabric::{Result, error};

use super::payload::{Fetch, Payload, Store};
use super::request::{Arrived, Duty, Request};
use super::wire::{Contents, Item, Place, Unpacked};
use crate::{BytesMut, ClientId, Failure, Region};

/// A call or message before anything of it is pulled. Dropping it refuses the request.
///
/// If a pull fails, the sender is told, and nothing of the request counts as received.
pub struct Offer {
    duty: Duty,
    unpacked: Unpacked,
    /// A limit on the time of its pull, besides the client's.
    timeout: Duration,
}

impl Offer {
    /// Refuses a request that makes no sense or is over the service's limit.
    pub(super) fn new(Arrived { duty, body }: Arrived) -> Option<Self> {
        let limit = duty.caller.desk.max_len;
        let refusal = match body.unpack() {
            Ok(unpacked) if unpacked.is_pushed() => error!(Refused, "only a reply can be pushed"),
            Ok(Unpacked { len, .. }) if len > limit => {
                error!(TooLarge, "{len} bytes are over its limit of {limit}")
            }
            Ok(unpacked) => return Some(Self { duty, unpacked, timeout: Duration::MAX }),
            Err(cause) => cause,
        };
        duty.fail(refusal);
        None
    }

    /// The offer of a request that has been pulled in the background.
    pub(super) fn of_whole(Request { duty, payload, return_buffer }: Request) -> Self {
        let items = payload
            .lens
            .iter()
            .map(|&len| Item { len: len as u64, place: Place::Inline })
            .collect();
        let contents =
            Contents { items, parcels: vec![], return_buffer: return_buffer.map(|parcel| *parcel) };
        let inline = if let Store::Own(bytes) = payload.store { bytes } else { Default::default() };
        let unpacked = Unpacked { contents, len: inline.len() as u64, inline };
        Self { duty, unpacked, timeout: Duration::MAX }
    }

    pub(super) fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// As [`Request::sender`].
    pub fn sender(&self) -> ClientId {
        self.duty.caller.party.id
    }

    /// As [`Request::tenant`].
    pub fn tenant(&self) -> &str {
        &self.duty.caller.party.tenant
    }

    /// The length of each item.
    pub fn lens(&self) -> impl ExactSizeIterator<Item = usize> {
        self.unpacked.lens()
    }

    /// An item that came with the offer, as a header of up to 4 KiB does unless the sender chose
    /// [`Message::long`](crate::Message::long).
    pub fn peek(&self, index: usize) -> Option<&[u8]> {
        self.unpacked.items().nth(index)?.1
    }

    /// Pulls the items into fresh memory, up to [`MAX_PAYLOAD_LEN`](crate::MAX_PAYLOAD_LEN) bytes.
    pub fn pull(self) -> Result<Request> {
        self.pull_quietly().map(Request::handed_over)
    }

    /// Pulls each item to the start of the window with its index. If the windows are too few or too
    /// small, none is written.
    pub fn pull_into(self, windows: &mut [&mut [u8]]) -> Result<Request> {
        let pulled = self.fetch(|fetch| fetch.fill_windows(windows)).and_then(|pulled| pulled);
        let payload = pulled.map(|()| self.unpacked.payload(Store::Windows));
        self.finish(payload).map(Request::handed_over)
    }

    /// The same with ranges of one buffer for windows, which no link needs a copy to fill.
    pub fn pull_into_ranges<B: BytesMut>(
        self,
        buffer: B,
        windows: &[Range<usize>],
    ) -> Result<(Request, B), Failure<B>> {
        let mut unused = Some(buffer);
        let pulled =
            self.fetch(|fetch| unused.take().map(|buffer| fetch.fill_ranges(buffer, windows)));
        match pulled {
            Ok(Some(Ok(buffer))) => {
                let payload = self.unpacked.payload(Store::Windows);
                Ok((self.into_request(payload).handed_over(), buffer))
            }
            Ok(Some(Err(Failure { error, value }))) => {
                Err(Failure { error: self.duty.fail(error), value })
            }
            other => {
                let error = other.err().unwrap_or_else(|| error!(Io, "the buffer was lost"));
                Err(Failure { error: self.duty.fail(error), value: unused })
            }
        }
    }

    /// A handle that reads an item where its sender has it, until this offer is accepted or dropped.
    /// The item must be a buffer's, or the only one that was copied to be pulled.
    #[doc(hidden)]
    pub fn borrow_item(&self, index: usize) -> Result<Region> {
        self.fetch(|fetch| fetch.borrow_item(index))?
    }

    /// Tells the sender that the program has the request, and pulls nothing.
    #[doc(hidden)]
    pub fn accept(self) -> Request {
        let payload = self.unpacked.payload(Store::Windows);
        self.into_request(payload).handed_over()
    }

    /// Pulls, without yet telling the sender that the program has the request.
    pub(super) fn pull_quietly(self) -> Result<Request> {
        let payload = self.fetch(|fetch| fetch.fill_fresh()).and_then(|payload| payload);
        self.finish(payload)
    }

    fn fetch<T>(&self, with: impl FnOnce(Fetch) -> T) -> Result<T> {
        let (core, caller) = (self.duty.core()?, &self.duty.caller);
        Ok(with(Fetch {
            core: &core,
            from: &caller.party,
            timeout: caller.desk.timeout.min(self.timeout),
            unpacked: &self.unpacked,
        }))
    }

    fn finish(self, payload: Result<Payload>) -> Result<Request> {
        match payload {
            Ok(payload) => Ok(self.into_request(payload)),
            Err(cause) => Err(self.duty.fail(cause)),
        }
    }

    fn into_request(self, payload: Payload) -> Request {
        Request {
            duty: self.duty,
            payload,
            return_buffer: self.unpacked.contents.return_buffer.map(Box::new),
        }
    }
}

impl Request {
    #[inline]
    pub(super) fn handed_over(mut self) -> Self {
        self.duty.hand_over();
        self
    }
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offer")
            .field("sender", &self.sender())
            .field("lens", &self.lens().collect::<Vec<_>>())
            .finish()
    }
}
