//! `yonder store`.

mod serve;
mod status;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tracing_subscriber::filter::LevelFilter;
use yonder::{Client, ErrorKind};
use yonder_store::{DEFAULT_NAME, MAX_VALUE_LEN, Store, StoreOptions};

use crate::options::Location;
use crate::process::wait_for;
use crate::region::Destination;

/// How long to wait for a store whose server may have been started a moment ago.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The store [default: default, or for serve the one in DIR]
    #[arg(long, global = true)]
    name: Option<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Create a store or open it, and run its server; a second one stands by
    Serve(serve::Args),
    /// Give a key the contents of a file as its value
    Put {
        /// Any bytes, up to 1024
        key: OsString,
        /// The value, or - for standard input
        file: PathBuf,
        /// Fail if the key has a value
        #[arg(long)]
        new: bool,
    },
    /// Read a key's value
    Get {
        /// The key
        key: OsString,
        /// Where to write it, or - for standard output
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Delete a key; fails if it has no value
    Delete {
        /// The key
        key: OsString,
    },
    /// Show the store and its memory nodes
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a memory node
    Add {
        /// The node
        node: String,
    },
    /// Copy a memory node's replicas to the others, so that it can be stopped
    Drain {
        /// The node
        node: String,
    },
}

impl Args {
    pub fn log_level(&self) -> LevelFilter {
        if matches!(self.command, Command::Serve(_)) {
            LevelFilter::INFO
        } else {
            LevelFilter::WARN
        }
    }
}

pub fn run(Args { command, name: given }: Args, location: &Location) -> Result<()> {
    let (client, name) = (location.attach()?, given.as_deref().unwrap_or(DEFAULT_NAME));
    let missing = |key: &OsString| anyhow!("key {key:?} was not found in store {name:?}");
    match command {
        Command::Serve(args) => serve::run(args, given.clone(), &client)?,
        Command::Put { key, file, new } => {
            let (value, store) = (read_value(&file)?, open(&client, name)?);
            match new {
                true => store.create(key.as_bytes(), value)?,
                false => store.put(key.as_bytes(), value)?,
            }
        }
        Command::Get { key, file } => {
            let value = open(&client, name)?.get(key.as_bytes())?.ok_or_else(|| missing(&key))?;
            let mut destination = Destination::open(&file)?;
            destination.write(&value)?;
            destination.finish()?;
        }
        Command::Delete { key } => {
            ensure!(open(&client, name)?.delete(key.as_bytes())?, missing(&key))
        }
        Command::Status { json } => {
            status::print(name, &yonder_store::Store::status(&client, name)?, json)?
        }
        Command::Add { node } => yonder_store::Store::add_node(&client, name, &node)?,
        Command::Drain { node } => yonder_store::Store::drain_node(&client, name, &node)?,
    }
    Ok(())
}

fn open(client: &Client, name: &str) -> Result<Store> {
    let mut options = StoreOptions::default();
    (options.cursors, options.timeout) = (1, Duration::from_secs(20));
    let open = || Store::open_with(client, name, &options);
    let opened = wait_for(PATIENCE, || match open() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        opened => Ok(Some(opened?)),
    })?;
    opened.map_or_else(|| Ok(open()?), Ok)
}

fn read_value(path: &Path) -> Result<Vec<u8>> {
    let (mut value, most) = (vec![], MAX_VALUE_LEN as u64 + 1);
    let read = match path == "-" {
        true => io::stdin().take(most).read_to_end(&mut value),
        false => File::open(path).and_then(|file| file.take(most).read_to_end(&mut value)),
    };
    read.with_context(|| format!("cannot read {path:?}"))?;
    ensure!(
        value.len() <= MAX_VALUE_LEN,
        "{path:?} is too large: a value has at most {MAX_VALUE_LEN} bytes"
    );
    Ok(value)
}
