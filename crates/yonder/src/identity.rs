//! The names by which programs point to a client or a running service.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use yonder_fabric::{Error, Result, error};

use crate::protocol::NodeId;

/// Declares a pair of a node's life and a number there, with its forms as text and as bytes.
macro_rules! identity {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            pub(crate) node: NodeId,
            pub(crate) number: u64,
        }

        impl $name {
            /// Its form for a message or a region. It is never all zeros.
            pub fn to_bytes(self) -> [u8; 16] {
                (u128::from(self.number) << 64 | u128::from(self.node.0)).to_le_bytes()
            }

            /// The reverse of [`Self::to_bytes`].
            pub fn from_bytes(bytes: [u8; 16]) -> Self {
                let both = u128::from_le_bytes(bytes);
                Self { node: NodeId(both as u64), number: (both >> 64) as u64 }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{:016x}-{:x}", self.node.0, self.number))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let hex = |digits: &str| u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
                let parse = |(node, number)| Some(Self { node: NodeId(hex(node)?), number: hex(number)? });
                let parsed = text.split_once('-').and_then(parse);
                parsed.ok_or_else(|| error!(InvalidInput, "{text:.64?} is not {}", $what))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                match to.is_human_readable() {
                    true => to.collect_str(self),
                    false => (self.node, self.number).serialize(to),
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                match from.is_human_readable() {
                    true => String::deserialize(from)?.parse().map_err(serde::de::Error::custom),
                    false => Deserialize::deserialize(from).map(|(node, number)| Self { node, number }),
                }
            }
        }
    };
}

identity! {
    /// One client of one cluster. No other ever has the same.
    ClientId, "a client's id"
}

identity! {
    /// One running service. It cannot be guessed, and doesn't follow a restart.
    Address, "a service's address"
}

impl ClientId {
    /// Stands for the node itself, and for all its clients.
    pub(crate) fn of_node(node: NodeId) -> Self {
        Self { node, number: 0 }
    }
}

impl Address {
    /// The service that keeps a daemon's locks and barriers.
    pub(crate) fn of_warden(node: NodeId) -> Self {
        Self { node, number: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_no_sign() {
        assert_eq!(
            ["ab-1", "+ab-1", "ab-+1"].map(|it| it.parse::<ClientId>().is_ok()),
            [true, false, false]
        );
    }
}
