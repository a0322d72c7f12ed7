//! What the keys of a configuration file mean.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yonder::{AuditOptions, Defences, Limits, MAX_NAME_LEN, NodeOptions, TenantOptions};

use super::entry::{Entry, Source};
use super::settings::{self, Setting};
use crate::tenant::limits::{self, parse_within};

/// Room for a hundred thousand tenants, and an end to a device that was named by mistake.
const MAX_FILE_LEN: u64 = 16 << 20;
const MAX_NOISE_US: u64 = 10_000;
const LIMITS: &str =
    "memory, regions, services, clients, ops_per_second, bytes_per_second, priority, weight";

/// What a file says besides what goes straight into a node's options.
#[derive(Debug, Default)]
pub struct Contents {
    pub settings: Vec<Setting>,
    /// Whether it has `[tenants]` or `[default_limits]`, even empty ones.
    pub has_tenants: bool,
    /// Whether it has no key or table at all.
    pub is_blank: bool,
}

/// Options with no name get the file's, or else the host's.
pub fn read(path: &Path, options: &mut NodeOptions) -> Result<Contents> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN).read_to_string(&mut text))
        .with_context(|| format!("cannot read the configuration {path:?}"))?;
    ensure!(
        (text.len() as u64) < MAX_FILE_LEN,
        "{path:?} is too large to be a configuration, which has under 16 MiB"
    );
    parse(Source { path, text: &text }, options)
}

pub fn parse(source: Source, options: &mut NodeOptions) -> Result<Contents> {
    let mut folder = path::absolute(source.path)?;
    folder.pop();
    let document = source.parse()?;
    if options.name.is_empty() {
        let named = document.get("node").and_then(|node| node.get_ref().get("name"));
        options.name = match named.and_then(|name| name.get_ref().as_str()) {
            Some(name) => name.to_owned(),
            None => rustix::system::uname().nodename().to_string_lossy().into_owned(),
        };
    }
    let mut reader = Reader { folder, node: options.name.clone(), owners: HashMap::new() };
    let (mut contents, mut tenants) = (Contents::default(), Vec::new());
    let entries = Entry::root(source, &document).entries()?;
    contents.is_blank = entries.is_empty();
    for entry in entries {
        contents.has_tenants |= matches!(entry.name, "tenants" | "default_limits");
        match entry.name {
            "node" => contents.settings = settings::read(&entry, |entry| reader.path(entry))?,
            "qos" => options.qos = entry.parse(str::parse)?,
            "audit" => reader.audit(&entry, &mut options.audit)?,
            "defences" => defences(&entry, &mut options.defences)?,
            "default_limits" => {
                let mut each = entry.entries()?.into_iter();
                each.try_for_each(|it| limit(&it, &mut options.default_limits, LIMITS))?;
            }
            "tenants" => tenants = entry.entries()?,
            _ => return Err(entry.unknown("node, qos, audit, defences, default_limits, tenants")),
        }
    }
    // Last, as they inherit the default limits wherever in the file those stand.
    for entry in tenants {
        let tenant = reader.tenant(&entry, &options.default_limits)?;
        options.tenants.insert(entry.name.to_owned(), tenant);
    }
    Ok(contents)
}

struct Reader {
    folder: PathBuf,
    node: String,
    /// The tenant that has each user and each socket folder.
    owners: HashMap<String, String>,
}

impl Reader {
    fn audit(&self, table: &Entry, audit: &mut AuditOptions) -> Result<()> {
        for entry in table.entries()? {
            match entry.name {
                "file" => audit.file = Some(self.path(&entry)?),
                "accesses" => audit.accesses = entry.boolean()?,
                _ => return Err(entry.unknown("file, accesses")),
            }
        }
        Ok(())
    }

    fn tenant(&mut self, table: &Entry, defaults: &Limits) -> Result<TenantOptions> {
        let name = table.name;
        if !(1..=MAX_NAME_LEN).contains(&name.len()) || name.contains(['/', '\0']) {
            let rule = format!("a tenant's name has 1 to {MAX_NAME_LEN} bytes, and no `/` or NUL");
            return Err(table.error(rule));
        }
        let mut tenant = TenantOptions::default();
        tenant.limits = defaults.clone();
        for entry in table.entries()? {
            match entry.name {
                "users" => {
                    for item in entry.items()? {
                        let user = item.parse(str::parse::<String>)?;
                        self.claim(&item, format!("the user {user:?}"), name)?;
                        tenant.users.push(user);
                    }
                }
                "socket_dir" => {
                    let dir = self.path(&entry)?;
                    self.claim(&entry, format!("the folder {dir:?}"), name)?;
                    tenant.socket_dir = Some(dir);
                }
                _ => limit(&entry, &mut tenant.limits, &format!("users, socket_dir, {LIMITS}"))?,
            }
        }
        Ok(tenant)
    }

    fn claim(&mut self, entry: &Entry, what: String, tenant: &str) -> Result<()> {
        match self.owners.insert(what.clone(), tenant.to_owned()) {
            Some(other) if other != tenant => {
                Err(entry.error(format_args!("{what} already belongs to tenant {other:?}")))
            }
            _ => Ok(()),
        }
    }

    fn path(&self, entry: &Entry) -> Result<PathBuf> {
        match entry.string()? {
            "" => Err(entry.error("the path is empty")),
            text => Ok(self.folder.join(text.replace("{node}", &self.node)).components().collect()),
        }
    }
}

fn defences(table: &Entry, defences: &mut Defences) -> Result<()> {
    const KEYS: &str =
        "huge_pages, random_placement, tenant_domains, noise_us, surge_factor, sweep_pages";
    for entry in table.entries()? {
        let within = |range| entry.parse(|text| parse_within(text, range));
        match entry.name {
            "huge_pages" => defences.huge_pages = entry.boolean()?,
            "random_placement" => defences.random_placement = entry.boolean()?,
            "tenant_domains" => defences.tenant_domains = entry.boolean()?,
            "noise_us" => defences.noise = Duration::from_micros(within(0..=MAX_NOISE_US)?),
            "surge_factor" => defences.surge_factor = within(1..=u64::MAX)?,
            "sweep_pages" => defences.sweep_pages = within(1..=u64::MAX)?,
            _ => return Err(entry.unknown(KEYS)),
        }
    }
    Ok(())
}

fn limit(entry: &Entry, limits: &mut Limits, known: &str) -> Result<()> {
    match entry.name {
        "memory" => limits.memory = entry.parse(limits::parse_memory)?.0,
        "regions" => limits.regions = entry.parse(limits::parse_count)?.0,
        "services" => limits.services = entry.parse(limits::parse_count)?.0,
        "clients" => limits.clients = entry.parse(limits::parse_count)?.0,
        "ops_per_second" => limits.ops_per_second = entry.parse(limits::parse_op_rate)?.0,
        "bytes_per_second" => limits.bytes_per_second = entry.parse(limits::parse_byte_rate)?.0,
        "priority" => limits.priority = entry.parse(str::parse)?,
        "weight" => limits.weight = entry.parse(limits::parse_weight)?,
        _ => return Err(entry.unknown(known)),
    }
    Ok(())
}
