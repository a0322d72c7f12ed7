//! A tenant's limits as text, the same on the command line and in the configuration.

use std::ops::RangeInclusive;

use yonder::{Limits, Priority};

use crate::options::one_of;
use crate::units::parse_size;

/// A number, or no limit.
#[derive(Debug, Clone, Copy)]
pub struct Limit(pub Option<u64>);

/// The limits to change.
#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
#[command(next_help_heading = "Limits, at each node (`none` lifts one)")]
pub struct Changes {
    /// Bytes of regions and buffers
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    memory: Option<Limit>,
    /// Regions
    #[arg(long, value_name = "N", value_parser = parse_count)]
    regions: Option<Limit>,
    /// Services
    #[arg(long, value_name = "N", value_parser = parse_count)]
    services: Option<Limit>,
    /// Attached clients
    #[arg(long, value_name = "N", value_parser = parse_count)]
    clients: Option<Limit>,
    /// Operations a second through the node
    #[arg(long, value_name = "N", value_parser = parse_op_rate)]
    ops_per_second: Option<Limit>,
    /// Bytes a second through the node
    #[arg(long, value_name = "SIZE", value_parser = parse_byte_rate)]
    bytes_per_second: Option<Limit>,
    /// Whose traffic goes first
    #[arg(long, value_parser = one_of::<Priority>(&["low", "high"]))]
    priority: Option<Priority>,
    /// Its share of a link among busy tenants of its priority, 1 to 1000
    #[arg(long, value_name = "N", value_parser = parse_weight)]
    weight: Option<u32>,
}

impl Changes {
    pub fn applied_to(&self, mut limits: Limits) -> Limits {
        for (change, limit) in [
            (self.memory, &mut limits.memory),
            (self.regions, &mut limits.regions),
            (self.services, &mut limits.services),
            (self.clients, &mut limits.clients),
            (self.ops_per_second, &mut limits.ops_per_second),
            (self.bytes_per_second, &mut limits.bytes_per_second),
        ] {
            *limit = change.map_or(*limit, |Limit(new)| new);
        }
        limits.priority = self.priority.unwrap_or(limits.priority);
        limits.weight = self.weight.unwrap_or(limits.weight);
        limits
    }
}

pub fn parse_memory(text: &str) -> Result<Limit, String> {
    none_or(text, parse_size)
}

pub fn parse_count(text: &str) -> Result<Limit, String> {
    none_or(text, |text| text.parse().map_err(|_| "expected a whole number".to_owned()))
}

pub fn parse_op_rate(text: &str) -> Result<Limit, String> {
    parse_count(text).and_then(moving)
}

pub fn parse_byte_rate(text: &str) -> Result<Limit, String> {
    parse_memory(text).and_then(moving)
}

pub fn parse_weight(text: &str) -> Result<u32, String> {
    parse_within(text, 1..=1000).map(|weight| weight as u32)
}

pub fn parse_within(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| match range.into_inner() {
        (least, u64::MAX) => format!("expected a whole number of at least {least}"),
        (least, most) => format!("expected a whole number from {least} to {most}"),
    })
}

fn none_or(text: &str, parse: fn(&str) -> Result<u64, String>) -> Result<Limit, String> {
    let number = (text != "none").then(|| parse(text)).transpose();
    number.map(Limit).map_err(|why| format!("{why}, or \"none\""))
}

fn moving(rate: Limit) -> Result<Limit, String> {
    match rate {
        Limit(Some(0)) => Err("a rate of 0 would stop the tenant; no limit is \"none\"".to_owned()),
        _ => Ok(rate),
    }
}
