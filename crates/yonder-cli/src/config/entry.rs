//! The values of a TOML file, each of which knows its line and key for errors.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    pub fn parse(self) -> Result<DeValue<'a>> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(self.line_of(at) - 1).unwrap_or_default();
            let line: String = line.trim().chars().take(80).collect();
            self.error(at, format_args!("{}, in `{line}`", error.message()))
        })?;
        Ok(DeValue::Table(table.into_inner()))
    }

    fn line_of(self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn error(self, offset: usize, what: impl Display) -> Error {
        anyhow!("{}, line {}: {what}", self.path.display(), self.line_of(offset))
    }
}

pub struct Entry<'a> {
    source: Source<'a>,
    /// The last part of `key`.
    pub name: &'a str,
    /// With the tables that lead to it, such as `tenants.web.memory`.
    pub key: String,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Entry<'a> {
    pub fn root(source: Source<'a>, value: &'a DeValue<'a>) -> Self {
        Self { source, name: "", key: String::new(), offset: 0, value }
    }

    /// Its file, line and key.
    pub fn place(&self) -> String {
        self.source.error(self.offset, &self.key).to_string()
    }

    pub fn error(&self, what: impl Display) -> Error {
        anyhow!("{}: {what}", self.place())
    }

    pub fn unknown(&self, known: &str) -> Error {
        self.error(format_args!("unknown key; expected one of {known}"))
    }

    /// A table's entries, in the file's order.
    pub fn entries(&self) -> Result<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.is_not("a table"))?;
        let dot = if self.key.is_empty() { "" } else { "." };
        let mut entries = Vec::new();
        for (name, value) in table {
            let (offset, name) = (name.span().start, &**name.get_ref());
            let key = format!("{}{dot}{name}", self.key);
            entries.push(Self { source: self.source, name, key, offset, value: value.get_ref() });
        }
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    pub fn items(&self) -> Result<Vec<Self>> {
        let array = self.value.as_array().ok_or_else(|| self.is_not("a list in [brackets]"))?;
        let item = |item: &'a Spanned<DeValue<'a>>| Self {
            key: self.key.clone(),
            offset: item.span().start,
            value: item.get_ref(),
            ..*self
        };
        Ok(array.iter().map(item).collect())
    }

    pub fn boolean(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.is_not("true or false"))
    }

    pub fn string(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.is_not("a string"))
    }

    /// Reads a string or a number as the command line would.
    pub fn parse<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T> {
        let text = match self.value {
            DeValue::String(text) => text.to_string(),
            DeValue::Float(number) => number.as_str().to_owned(),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map_err(|_| self.error("the number is too large"))?
                .to_string(),
            _ => return Err(self.is_not("a string or a number")),
        };
        parse(&text).map_err(|why| self.error(why))
    }

    fn is_not(&self, wanted: &str) -> Error {
        self.error(format_args!("expected {wanted}, not this {}", self.value.type_str()))
    }
}
