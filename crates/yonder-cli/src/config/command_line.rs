//! Adds to a command line what its `--config` file says and it does not.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory};
use yonder::NodeOptions;

use super::file;
use super::settings::{Setting, conflict, option_for};

pub fn complete(mut line: Vec<OsString>) -> Result<Vec<OsString>> {
    if !line.iter().any(|word| word.as_encoded_bytes().starts_with(b"--config")) {
        return Ok(line);
    }
    // The file may hold what the line lacks. Other mistakes are for the real parse to report.
    let mut grammar = crate::Cli::command().ignore_errors(true);
    let Ok(matches) = grammar.try_get_matches_from_mut(&line) else { return Ok(line) };
    let Some((name, given)) = matches.subcommand() else { return Ok(line) };
    let Ok(Some(path)) = given.try_get_one::<PathBuf>("config") else { return Ok(line) };
    let command = grammar.find_subcommand(name).expect("it has just been parsed");
    let is_given = |option: &&Arg| {
        given.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine)
    };

    let node = given.try_get_one::<String>("name").ok().flatten();
    let mut options = NodeOptions::daemon(node.map_or("", |name| name));
    let mut settings = file::read(path, &mut options)?.settings;
    if name == "node" && settings.iter().all(|setting| setting.key != "name") {
        let flags = vec![format!("--name={}", options.name).into()];
        settings.push(Setting { key: "name".to_owned(), flags, place: String::new() });
    }
    let mut flags = Vec::new();
    for setting in &settings {
        let Some(option) = option_for(command, &setting.key) else {
            // The nodes of `up` read the file too, and cannot all have one name or address.
            if name == "up" && !setting.key.starts_with("log_") {
                bail!("{}: this is for `yonder node`, and `up` cannot take it", setting.place);
            }
            continue;
        };
        let mut given = command.get_arguments().filter(is_given);
        if !given.any(|other| other == option || conflict(command, option, other)) {
            flags.extend(setting.flags.iter().cloned());
        }
    }
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, flags);
    check_needs(&line, &settings).map(|()| line)
}

/// Blames a key, and not a flag that nobody typed, for needing an option that is missing.
fn check_needs(line: &[OsString], settings: &[Setting]) -> Result<()> {
    let Some(lacking) = missing(line).into_iter().next() else { return Ok(()) };
    let needs_it = |setting: &&Setting| {
        let start = ["yonder", "node", "--name=x"].map(OsString::from);
        missing(&[&start[..], &setting.flags].concat()).contains(&lacking)
    };
    match settings.iter().find(needs_it) {
        Some(setting) => bail!("{}: this needs {lacking} too", setting.place),
        None => Ok(()),
    }
}

/// The keys of the options that a line needs and lacks.
fn missing(line: &[OsString]) -> Vec<String> {
    let error = crate::Cli::command().try_get_matches_from(line).err();
    let error = error.filter(|error| error.kind() == ErrorKind::MissingRequiredArgument);
    let key = |usage: &String| Some(usage.strip_prefix("--")?.split(' ').next()?.replace('-', "_"));
    match error.as_ref().and_then(|error| error.get(ContextKind::InvalidArg)) {
        Some(ContextValue::Strings(usages)) => usages.iter().filter_map(key).collect(),
        _ => Vec::new(),
    }
}
