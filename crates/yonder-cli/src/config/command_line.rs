//! Adds to a command line what its `--config` file says and it does not.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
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
    for setting in settings {
        let Some(option) = option_for(command, &setting.key) else {
            // The nodes of `up` read the file too, and cannot all have one name or address.
            if name == "up" && !setting.key.starts_with("log_") {
                bail!("{}: this is for `yonder node`, and `up` cannot take it", setting.place);
            }
            continue;
        };
        let mut given = command.get_arguments().filter(is_given);
        if !given.any(|other| other == option || conflict(command, option, other)) {
            flags.extend(setting.flags);
        }
    }
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, flags);
    Ok(line)
}
