//! A service that answers a key with a value, of the length that the key starts with.

use anyhow::{Result, ensure};
use yonder::{Call, Request, Service, Target};

use super::serve::answer_all;
use crate::bench::pages::{Pages, pattern};

pub const MIN_KEY_LEN: usize = 4;
pub const MAX_VALUE_LEN: usize = 1 << 20;
pub const MAX_KEY_LEN: usize = 250;

/// The caller's end.
pub struct Values {
    target: Target,
    longest: Pages,
}

impl Values {
    pub(super) fn new(target: Target) -> Self {
        Self { target, longest: pattern(MAX_VALUE_LEN) }
    }

    pub fn get(&self, key_len: usize, value_len: usize) -> Result<()> {
        self.check(&self.target.call(&key(value_len)[..key_len])?, value_len)
    }

    pub fn start(&self, key_len: usize, value_len: usize) -> Call {
        self.target.call_async(&key(value_len)[..key_len])
    }

    pub fn check(&self, reply: &[u8], value_len: usize) -> Result<()> {
        ensure!(*reply == self.longest[..value_len], "the reply is not the value asked for");
        Ok(())
    }
}

fn key(value_len: usize) -> [u8; MAX_KEY_LEN] {
    let mut key = [b'k'; MAX_KEY_LEN];
    key[..MIN_KEY_LEN].copy_from_slice(&(value_len as u32).to_le_bytes());
    key
}

pub(super) fn serve(service: &Service) -> yonder::Result<()> {
    let longest = pattern(MAX_VALUE_LEN);
    answer_all(service, |request: &Request| {
        let asked = request.bytes().first_chunk().map_or(0, |len| u32::from_le_bytes(*len));
        service.reply_and_receive(request, &longest[..MAX_VALUE_LEN.min(asked as usize)])
    })
}
