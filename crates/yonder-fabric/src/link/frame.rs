//! The requests and replies of the data path, as TCP, verbs and channels all carry them.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Fault, Op, Work};
use crate::memory::Key;

const READ: u8 = 1;
const WRITE: u8 = 2;
const FETCH_ADD: u8 = 3;
const COMPARE_SWAP: u8 = 4;
const ADD_IF_CLEAR: u8 = 5;
const FOLLOWS: u8 = 1;

/// On TCP, a write's bytes come after it.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
pub(crate) struct RequestFrame {
    op: u8,
    flags: u8,
    reserved: [u8; 2],
    slot: U32,
    tag: U64,
    offset: U64,
    /// The length; or the addend; or an atomic's two values.
    operands: [U64; 2],
}

pub(crate) const REQUEST_BYTES: usize = size_of::<RequestFrame>();
const _: () = assert!(REQUEST_BYTES == 40);

/// A request that is known to be well formed, though not to be in bounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Request {
    pub op: Op,
    pub key: Key,
    pub offset: u64,
    pub len: u64,
    pub follows: bool,
}

impl RequestFrame {
    #[inline]
    pub fn new(work: &Work) -> Self {
        let (op, operands) = match work.op {
            Op::Read => (READ, [work.local.len as u64, 0]),
            Op::Write => (WRITE, [work.local.len as u64, 0]),
            Op::FetchAdd(add) => (FETCH_ADD, [add, 0]),
            Op::CompareSwap(expected, new) => (COMPARE_SWAP, [expected, new]),
            Op::AddIfClear(mask, add) => (ADD_IF_CLEAR, [mask, add]),
        };
        Self {
            op,
            flags: if work.follows { FOLLOWS } else { 0 },
            reserved: [0; 2],
            slot: work.key.slot.into(),
            tag: work.key.tag.into(),
            offset: work.offset.into(),
            operands: operands.map(U64::new),
        }
    }

    #[inline]
    pub fn parse(&self) -> Option<Request> {
        let [first, second] = self.operands.map(U64::get);
        let (op, len) = match self.op {
            READ => (Op::Read, first),
            WRITE => (Op::Write, first),
            FETCH_ADD => (Op::FetchAdd(first), 8),
            COMPARE_SWAP => (Op::CompareSwap(first, second), 8),
            ADD_IF_CLEAR => (Op::AddIfClear(first, second), 8),
            _ => return None,
        };
        let key = Key { slot: self.slot.get(), tag: self.tag.get() };
        let request =
            Request { op, key, offset: self.offset.get(), len, follows: self.flags == FOLLOWS };
        (self.flags <= FOLLOWS && self.reserved == [0; 2]).then_some(request)
    }
}

const DONE: u8 = 1;
const BYTES: u8 = 2;

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
pub(crate) struct ReplyFrame {
    kind: u8,
    fault: u8,
    reserved: [u8; 2],
    count: U32,
    value: U64,
}

pub(crate) const REPLY_BYTES: usize = size_of::<ReplyFrame>();
const _: () = assert!(REPLY_BYTES == 16);

/// Replies come in the order of the requests, so they need no ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reply {
    /// The oldest `count` requests have all ended this way.
    Done { count: u32, outcome: Result<u64, Fault> },
    /// The bytes of the oldest request, a read, come next. A `Done` after them says if they are good.
    Bytes { len: u64 },
    /// The extent of the oldest request was retired when this many of its bytes had been written.
    Interrupted { written: u64 },
}

impl ReplyFrame {
    #[inline]
    pub fn new(reply: Reply) -> Self {
        let (kind, fault, count, value) = match reply {
            Reply::Done { count, outcome } => {
                (DONE, Fault::encode(&outcome), count, outcome.unwrap_or(0))
            }
            Reply::Bytes { len } => (BYTES, 0, 0, len),
            Reply::Interrupted { written } => (DONE, Fault::Interrupted as u8, 1, written),
        };
        Self { kind, fault, reserved: [0; 2], count: count.into(), value: value.into() }
    }

    #[inline]
    pub fn parse(&self) -> Option<Reply> {
        let (count, value) = (self.count.get(), self.value.get());
        match self.kind {
            DONE if (self.fault, count) == (Fault::Interrupted as u8, 1) => {
                Some(Reply::Interrupted { written: value })
            }
            DONE => Some(Reply::Done { count, outcome: Fault::decode(self.fault).map(|()| value) }),
            BYTES => Some(Reply::Bytes { len: value }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::link::Local;

    fn frame_of(request: Request) -> RequestFrame {
        let Request { op, key, offset, len, follows } = request;
        let local = Local::plain(std::ptr::null_mut(), len as usize);
        RequestFrame::new(&Work { op, key, offset, local, follows })
    }

    #[test]
    fn the_layout_is_fixed() {
        let key = Key { slot: 2, tag: 3 };
        let request = Request { op: Op::CompareSwap(5, 6), key, offset: 4, len: 8, follows: true };
        let words = [0x2_0000_0104u64, 3, 4, 5, 6];
        assert_eq!(frame_of(request).as_bytes(), words.map(u64::to_le_bytes).as_flattened());
        let reply = ReplyFrame::new(Reply::Done { count: 7, outcome: Err(Fault::OutOfRange) });
        assert_eq!(reply.as_bytes(), [0x7_0000_0201u64, 0].map(u64::to_le_bytes).as_flattened());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn requests_survive_the_trip(kind in 0..5, numbers: [u64; 4], slot: u32, follows: bool) {
            let [tag, offset, a, b] = numbers;
            let ops = [Op::Read, Op::Write, Op::FetchAdd(a), Op::CompareSwap(a, b), Op::AddIfClear(a, b)];
            let (op, len) = (ops[kind as usize], if kind < 2 { a } else { 8 });
            let request = Request { op, key: Key { slot, tag }, offset, len, follows };
            prop_assert_eq!(frame_of(request).parse(), Some(request));
        }

        #[test]
        fn replies_survive_the_trip(count: u32, value: u64, fault in 0..=Fault::ALL.len() as u8) {
            let done = Reply::Done { count, outcome: Fault::decode(fault).map(|()| value) };
            for reply in [done, Reply::Bytes { len: value }, Reply::Interrupted { written: value }] {
                prop_assert_eq!(ReplyFrame::new(reply).parse(), Some(reply));
            }
        }

        #[test]
        fn only_known_operations_and_flags_parse(head in [0..8u8, 0..3, 0..2, 0..2], rest: [u8; 36]) {
            let frame = RequestFrame::read_from_bytes(&[&head[..], &rest].concat()).unwrap();
            let known = (1..=5).contains(&head[0]) && head[1] <= 1 && head[2..] == [0, 0];
            prop_assert_eq!(frame.parse().is_some(), known);
        }
    }
}
