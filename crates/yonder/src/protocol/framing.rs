//! How control messages lie in a stream.
//!
//! Each side starts with a preface: `YONDER`, and its lowest and highest version as 16-bit numbers.
//! Once it has read the other's, it sends frames: a 32-bit length, a count of descriptors, and the
//! message in the agreed version. All is little-endian.

use yonder_fabric::{Result, error};

use super::Message;
use super::versions::{self, Version};

const MAGIC: &[u8; 6] = b"YONDER";
const PREFACE_BYTES: usize = 10;
const HEADER_BYTES: usize = 5;

/// The largest message from a node.
pub const NODE_FRAME_LIMIT: usize = 64 << 20;
/// The largest message from an attached client.
pub const CLIENT_FRAME_LIMIT: usize = 128 << 10;

pub fn preface() -> Vec<u8> {
    let (lowest, highest) = versions::spoken().into_inner();
    [&MAGIC[..], &lowest.to_le_bytes(), &highest.to_le_bytes()].concat()
}

/// The preface's length and the highest version that both sides speak, once it has come in full.
pub fn parse_preface(input: &[u8]) -> Result<Option<(usize, Version)>> {
    if input.iter().zip(MAGIC).any(|(got, wanted)| got != wanted) {
        return Err(error!(Incompatible, "the other side is not Yonder"));
    }
    let Some(&[.., a, b, c, d]) = input.first_chunk::<PREFACE_BYTES>() else { return Ok(None) };
    let version = versions::agree(&(u16::from_le_bytes([a, b])..=u16::from_le_bytes([c, d])))?;
    Ok(Some((PREFACE_BYTES, version)))
}

pub fn frame(message: &Message, fds: usize, version: Version) -> Vec<u8> {
    let mut bytes = versions::encode(message, version, vec![0; HEADER_BYTES]);
    let len = (bytes.len() - HEADER_BYTES) as u32;
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    bytes[4] = fds as u8;
    bytes
}

#[derive(Debug)]
pub struct Frame {
    pub len: usize,
    pub fds: usize,
    pub message: Message,
}

/// The first frame of `input`, once it has come in full.
pub fn parse_frame(input: &[u8], limit: usize, version: Version) -> Result<Option<Frame>> {
    let Some((&[a, b, c, d, fds], rest)) = input.split_first_chunk::<HEADER_BYTES>() else {
        return Ok(None);
    };
    let len = u32::from_le_bytes([a, b, c, d]) as usize;
    if len > limit {
        return Err(error!(Incompatible, "a message of {len} bytes is over the limit of {limit}"));
    }
    let Some(body) = rest.get(..len) else { return Ok(None) };
    let message = versions::decode(body, version)?;
    Ok(Some(Frame { len: HEADER_BYTES + len, fds: fds.into(), message }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Version::First;
    use super::*;
    use crate::RegionOptions;
    use crate::protocol::{ClientRequest, Request};

    fn create(name: &str, size: u64) -> Message {
        let options = RegionOptions::named(name).on(["n2"]);
        Message::Ask(
            7,
            Request::Client(
                ClientRequest::Create { size, options, buffer: None },
                std::time::Duration::from_secs(9),
            ),
        )
    }

    #[test]
    fn the_encoding_is_fixed() {
        assert_eq!(preface(), b"YONDER\x01\0\x01\0");
        assert_eq!(
            frame(&create("a", 300), 2, First),
            b"\x14\0\0\0\x02\0\x07\x04\0\xac\x02\x01\x01a\x01\x01\x02n2\0\0\0\0\x09\0"
        );
    }

    #[test]
    fn peers_agree_on_the_highest_common_version_or_name_both_ranges() {
        assert_eq!(parse_preface(b"YONDER\x01\0\x09\0").unwrap(), Some((10, First)));
        let refusal = parse_preface(b"YONDER\x02\0\x09\0").unwrap_err().to_string();
        assert!(refusal.contains("2 to 9") && refusal.contains("version 1"), "{refusal}");
        assert!(parse_preface(b"GET").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_frame_is_read_only_when_whole(name in ".*", size: u64, cut: prop::sample::Index) {
            let bytes = frame(&create(&name, size), 1, First);
            prop_assert!(parse_frame(&bytes[..cut.index(bytes.len())], 4096, First).unwrap().is_none());
            let parsed = parse_frame(&[&bytes[..], b"next"].concat(), 4096, First).unwrap().unwrap();
            prop_assert_eq!(parsed.len, bytes.len());
            prop_assert_eq!(frame(&parsed.message, parsed.fds, First), bytes);
        }

        #[test]
        fn any_whole_frame_is_a_message_or_an_error(body in prop::collection::vec(prop_oneof![0..6u8, any::<u8>()], 0..60)) {
            let bytes = [&(body.len() as u32).to_le_bytes()[..], &[0], &body].concat();
            if let Ok(parsed) = parse_frame(&bytes, 4096, First) {
                prop_assert_eq!(parsed.map(|frame| frame.len), Some(bytes.len()));
            }
        }
    }
}
