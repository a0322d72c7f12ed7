//! `yonder key`: making a cluster's key, and the three steps that replace it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use yonder::KeyStep;

use crate::output;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Write a new key that only its owner can read
    New {
        /// Where to write it; must not exist
        file: PathBuf,
    },
    /// Print the fingerprints of a file's keys, the one that is proved first
    Show(KeyFile),
    /// Rotation, step 1: add a new key, which nodes accept
    Add(KeyFile),
    /// Rotation, step 2: make the new key the one that nodes prove
    Promote(KeyFile),
    /// Rotation, step 3: remove the old key
    Retire(KeyFile),
}

#[derive(Debug, clap::Args)]
pub struct KeyFile {
    /// The cluster's key file
    file: PathBuf,
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::New { file } => Ok(yonder::create_key(file)?),
        Command::Show(KeyFile { file }) => show(file),
        Command::Add(KeyFile { file }) => rotate(file, KeyStep::Add),
        Command::Promote(KeyFile { file }) => rotate(file, KeyStep::Promote),
        Command::Retire(KeyFile { file }) => rotate(file, KeyStep::Retire),
    }
}

fn show(file: &Path) -> Result<()> {
    output::print(yonder::key_fingerprints(file)?.join(","))
}

fn rotate(file: &Path, step: KeyStep) -> Result<()> {
    yonder::rotate_key(file, step)?;
    output::note(format_args!(
        "copy the file to every host and send each daemon SIGHUP, until `yonder status` shows these keys for all:"
    ));
    show(file)
}
