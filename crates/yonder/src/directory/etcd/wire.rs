//! The JSON of etcd's gateway. Bytes are in base 64, 64-bit numbers are strings, and a field that has
//! its default value is left out.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use yonder_fabric::{Result, error};

pub fn range(key: &[u8], end: &[u8], limit: usize) -> Value {
    json!({ "key": text(key), "range_end": text(end), "limit": limit })
}

/// A key that does not exist has revision 0.
pub fn is_at(key: &[u8], revision: i64) -> Value {
    let revision = revision.to_string();
    json!({ "key": text(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision })
}

/// Lease 0 is none.
pub fn put(key: &[u8], value: &Value, lease: i64) -> Value {
    let (value, lease) = (text(value.to_string().as_bytes()), lease.to_string());
    json!({ "request_put": { "key": text(key), "value": value, "lease": lease } })
}

pub fn delete(key: &[u8]) -> Value {
    json!({ "request_delete_range": { "key": text(key) } })
}

pub fn get(key: &[u8]) -> Value {
    json!({ "request_range": { "key": text(key) } })
}

fn text(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Range {
    pub kvs: Vec<KeyValue>,
    pub more: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct KeyValue {
    #[serde(with = "base64_text")]
    pub key: Vec<u8>,
    #[serde(with = "base64_text")]
    value: Vec<u8>,
    #[serde(deserialize_with = "number")]
    pub mod_revision: i64,
}

#[derive(Deserialize)]
pub struct Transaction {
    pub header: Header,
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    responses: Vec<Response>,
}

#[derive(Deserialize)]
pub struct Header {
    #[serde(deserialize_with = "number")]
    pub revision: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    response_range: Range,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    #[serde(rename = "ID", deserialize_with = "number")]
    pub id: i64,
    /// Not above 0 for one that has expired.
    #[serde(rename = "TTL", deserialize_with = "number")]
    pub seconds: i64,
}

#[derive(Deserialize)]
pub struct Renewal {
    pub result: Lease,
}

#[derive(Deserialize)]
pub struct Token {
    pub token: String,
}

/// A gRPC status.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    #[serde(alias = "grpc_code")]
    pub code: u32,
    pub message: String,
}

impl KeyValue {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.value).map_err(|cause| {
            let key = self.key.escape_ascii();
            error!(InvalidInput, "the key \"{key}\" in etcd is damaged or not Yonder's: {cause}")
        })
    }
}

impl Transaction {
    /// The revision of the key that this operation read.
    pub fn revision_read(&self, operation: usize) -> Option<i64> {
        Some(self.responses.get(operation)?.response_range.kvs.first()?.mod_revision)
    }
}

/// `None` if this is not how etcd speaks.
pub fn parse_reply<T: DeserializeOwned>(is_ok: bool, body: &[u8]) -> Option<Result<T, Refusal>> {
    let mut reply: Value = serde_json::from_slice(body).ok()?;
    // A stream's error comes in a reply that has begun well.
    match reply.get_mut("error").filter(|error| error.is_object()).map(Value::take) {
        None if is_ok => {
            let is_etcds = reply.get("header").is_some() || reply.get("result").is_some();
            serde_json::from_value(reply).ok().filter(|_| is_etcds).map(Ok)
        }
        error => {
            let refusal = serde_json::from_value::<Refusal>(error.unwrap_or(reply)).ok()?;
            (refusal.code != 0).then_some(Err(refusal))
        }
    }
}

fn number<'a, D: Deserializer<'a>>(input: D) -> Result<i64, D::Error> {
    String::deserialize(input)?.parse().map_err(D::Error::custom)
}

pub mod base64_text {
    use super::*;

    pub fn serialize<S: serde::Serializer>(bytes: &[u8], output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&text(bytes))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(input)?).map_err(D::Error::custom)
    }
}
