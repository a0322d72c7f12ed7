//! Sealing slots with AES-256-GCM.
//!
//! Nonces stay with the client. Each is used once, so a slot opens only where and when it was
//! written: one that is moved or replayed fails as an altered one does.

use ring::aead::{self, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, UnboundKey};
use yonder::{Result, error};

use crate::random;
use crate::shape::SLOTS;

pub const TAG_LEN: usize = 16;

pub type Key = [u8; 32];

/// The nonce of a bucket's first slot, a little-endian number. The other slots count on from it.
#[derive(Clone, Copy, Default)]
pub struct Nonce(pub [u8; NONCE_LEN]);

impl Nonce {
    fn plus(self, count: usize) -> Self {
        let mut wide = [0; 16];
        wide[..NONCE_LEN].copy_from_slice(&self.0);
        let sum = (u128::from_le_bytes(wide) + count as u128).to_le_bytes();
        Self(std::array::from_fn(|index| sum[index]))
    }

    fn of_slot(self, index: usize) -> aead::Nonce {
        aead::Nonce::assume_unique_for_key(self.plus(index).0)
    }
}

pub struct Cipher {
    key: LessSafeKey,
    next: Nonce,
}

impl Cipher {
    /// Nonces count from a random point. A saved counter would repeat when an old state is opened.
    pub fn new(key: &Key) -> Result<Self> {
        let key = UnboundKey::new(&AES_256_GCM, key).map_err(|_| refusal())?;
        Ok(Self { key: LessSafeKey::new(key), next: Nonce(random::bytes()?) })
    }

    /// Seals a bucket's slots in place. Each ends with room for its tag.
    pub fn seal(&mut self, bucket: &mut [u8]) -> Result<Nonce> {
        let nonce = self.next;
        self.next = nonce.plus(SLOTS);
        for (index, slot) in bucket.chunks_exact_mut(bucket.len() / SLOTS).enumerate() {
            let (block, room) = slot.split_at_mut(slot.len() - TAG_LEN);
            let tag =
                self.key.seal_in_place_separate_tag(nonce.of_slot(index), Aad::empty(), block);
            room.copy_from_slice(tag.map_err(|_| refusal())?.as_ref());
        }
        Ok(nonce)
    }

    /// Opens the slot at `index` of its bucket in place. False if it is not what was sealed.
    #[must_use]
    pub fn open(&self, nonce: Nonce, index: usize, slot: &mut [u8]) -> bool {
        self.key.open_in_place(nonce.of_slot(index), Aad::empty(), slot).is_ok()
    }
}

fn refusal() -> yonder::Error {
    error!(Unsupported, "the cipher refuses the key or the block")
}
