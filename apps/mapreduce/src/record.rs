//! Keys and values as they lie in regions: the key's length, the key and the value, in postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;
use yonder::{Error, ErrorKind, Result};

use crate::MAX_RECORD_LEN;

#[inline]
pub fn push(to: &mut Vec<u8>, key: &[u8], value: &impl Serialize) -> Result<()> {
    let mut push = || {
        postcard::to_io(&key.len(), &mut *to)?;
        to.extend_from_slice(key);
        postcard::to_io(value, &mut *to).map(drop)
    };
    push().map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, format!("cannot encode a job's value: {cause}"))
    })
}

/// The first record's key and value, and the rest.
#[inline]
pub fn take<V: DeserializeOwned>(bytes: &[u8]) -> Result<(&[u8], V, &[u8])> {
    let (key, rest) = postcard::take_from_bytes::<&[u8]>(bytes).map_err(garbled)?;
    if key.len() > MAX_RECORD_LEN {
        return Err(garbled("a key is too long"));
    }
    let (value, rest) = postcard::take_from_bytes(rest).map_err(garbled)?;
    Ok((key, value, rest))
}

#[cold]
pub fn garbled(cause: impl std::fmt::Display) -> Error {
    let advice = "master and workers must be the same program, whose types postcard can decode";
    Error::new(ErrorKind::Incompatible, format!("cannot decode a job's data ({cause}); {advice}"))
}
