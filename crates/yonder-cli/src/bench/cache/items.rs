//! Keys, their values, and series of requests for them.

use std::iter;
use std::sync::LazyLock;

use fastrand::Rng;

pub const KEY_LEN: usize = 12;
/// As many as a key's digits can tell apart.
pub const MAX_KEYS: u32 = 100_000_000;
pub const VALUE_LEN: u16 = 128;
pub const MAX_VALUE_LEN: u16 = 16 << 10;

static FILLER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; usize::from(MAX_VALUE_LEN) + 256];
    Rng::with_seed(1).fill(&mut bytes);
    bytes
});

/// A key and the length of its value, which together fix the value's bytes.
#[derive(Clone, Copy)]
pub struct Item {
    pub key: [u8; KEY_LEN],
    pub len: u16,
}

impl Item {
    pub fn new(mut number: u32, len: u16) -> Self {
        let mut key = *b"key:00000000";
        for digit in key[4..].iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
        Self { key, len }
    }

    pub fn usual(number: u32) -> Self {
        Self::new(number, VALUE_LEN)
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.key.escape_ascii()
    }

    /// The value starts with the key and goes on with bytes that the key chooses, so that neither
    /// another item's value nor a part of it is likely to pass for this one.
    pub fn append_value(&self, out: &mut Vec<u8>) {
        let len = usize::from(self.len);
        let named = len.min(KEY_LEN);
        let start = self.key[KEY_LEN - 2].wrapping_mul(10).wrapping_add(self.key[KEY_LEN - 1]);
        out.extend_from_slice(&self.key[KEY_LEN - named..]);
        out.extend_from_slice(&FILLER[start.into()..][..len - named]);
    }
}

#[derive(Clone, Copy)]
pub enum Request {
    Get(Item),
    Set(Item),
}

/// How many requests to prepare for a load that repeats them: enough to reach nearly every key.
pub fn series_len(keys: u32) -> usize {
    4 * keys as usize
}

/// 95% gets and 5% sets, of keys that are all as likely. The same endless series every time.
pub fn mostly_gets(keys: u32) -> impl Iterator<Item = Request> {
    let mut random = Rng::with_seed(2);
    iter::repeat_with(move || {
        let item = Item::usual(random.u32(..keys));
        if random.u8(..100) < 95 { Request::Get(item) } else { Request::Set(item) }
    })
}
