//! The `[node]` table, whose keys are the options of `yonder node`.
//!
//! They are read by the command line's own grammar and turned into flags, so the two cannot differ.

use std::any::TypeId;
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, Command, CommandFactory};

use super::entry::Entry;

/// These are for one run only, or concern only clients.
const NOT_KEYS: [&str; 5] = ["check", "config", "forget-members", "help", "via"];

/// One key of the table.
#[derive(Debug, Clone)]
pub struct Setting {
    pub key: String,
    /// What it stands for. A switch that is off has none.
    pub flags: Vec<OsString>,
    /// Its file, line and key, for errors.
    pub place: String,
}

/// `path` reads an entry as a path.
pub fn read(table: &Entry, path: impl Fn(&Entry) -> Result<PathBuf>) -> Result<Vec<Setting>> {
    let mut grammar = crate::Cli::command();
    grammar.build();
    let node = grammar.find_subcommand("node").expect("there is such a command");
    let (mut settings, mut seen) = (Vec::new(), Vec::new());
    for entry in table.entries()? {
        let Some(option) = option_for(node, entry.name) else {
            let keys: Vec<_> = node.get_arguments().filter_map(key_of).collect();
            return Err(entry.unknown(&keys.join(", ")));
        };
        let flags = flags(option, &entry, &path)?;
        if !flags.is_empty() {
            if let Some(other) = seen.iter().find(|other| conflict(node, option, other)) {
                let other = key_of(other).unwrap_or_default();
                return Err(entry.error(format_args!("cannot be set together with {other}")));
            }
            seen.push(option.clone());
        }
        settings.push(Setting { key: entry.name.to_owned(), flags, place: entry.place() });
    }
    Ok(settings)
}

pub fn option_for<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| key_of(option).as_deref() == Some(key))
}

pub fn conflict(command: &Command, one: &Arg, other: &Arg) -> bool {
    let excludes = |one, other| command.get_arg_conflicts_with(one).contains(&other);
    excludes(one, other) || excludes(other, one)
}

fn key_of(option: &Arg) -> Option<String> {
    option.get_long().filter(|long| !NOT_KEYS.contains(long)).map(|long| long.replace('-', "_"))
}

fn flags(
    option: &Arg,
    entry: &Entry,
    path: impl Fn(&Entry) -> Result<PathBuf>,
) -> Result<Vec<OsString>> {
    let long = option.get_long().unwrap_or_default();
    let flag = |entry: &Entry| {
        let mut flag = OsString::from(format!("--{long}="));
        if option.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            flag.push(path(entry)?);
        } else {
            flag.push(entry.parse(|text| check(option, text).map(|()| text.to_owned()))?);
        }
        Ok(flag)
    };
    match (option.get_action(), entry.items()) {
        (ArgAction::SetTrue, _) => {
            Ok(entry.boolean()?.then(|| format!("--{long}").into()).into_iter().collect())
        }
        (ArgAction::Append, Ok(items)) => items.iter().map(flag).collect(),
        _ => Ok(vec![flag(entry)?]),
    }
}

fn check(option: &Arg, text: &str) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_address = |text: &str| {
        text.rsplit_once(':').is_some_and(|it| !it.0.is_empty() && it.1.parse::<u16>().is_ok())
    };
    // The node would refuse these too, but could not name the line.
    match option.get_long() {
        Some("name") if !(1..=63).contains(&text.len()) || !text.bytes().all(is_plain) => {
            return Err("expected 1 to 63 letters, digits, dots, dashes or underscores".into());
        }
        Some("listen" | "join" | "metrics") if !text.split(',').all(is_address) => {
            return Err(format!("{text:?} is not an address of the form HOST:PORT"));
        }
        _ => {}
    }
    let value = Arg::new("value").long("value").value_parser(option.get_value_parser().clone());
    let parser = Command::new("").arg(value.value_delimiter(option.get_value_delimiter()));
    let Err(error) = parser.try_get_matches_from(["", &format!("--value={text}")]) else {
        return Ok(());
    };
    Err(match (error.get(ContextKind::ValidValue), error.source()) {
        (Some(ContextValue::Strings(words)), _) if !words.is_empty() => {
            format!("{text:?} is not one of {}", words.join(", "))
        }
        (_, Some(cause)) => cause.to_string(),
        _ => format!("{text:?} cannot be used"),
    })
}
