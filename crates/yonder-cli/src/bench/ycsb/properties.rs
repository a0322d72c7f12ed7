//! Java's property files, as far as YCSB's workloads use them: no escapes but a continued line.

use anyhow::{Error, Result, anyhow};

pub struct Property {
    pub line: usize,
    pub name: String,
    pub value: String,
}

impl Property {
    fn new(line: usize, text: &str) -> Self {
        let end = text.find(|c: char| c == '=' || c == ':' || c.is_whitespace());
        let (name, rest) = text.split_at(end.unwrap_or(text.len()));
        let rest = rest.trim_start();
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim();
        Self { line, name: name.to_owned(), value: value.to_owned() }
    }

    pub fn wrong(&self, complaint: &str) -> Error {
        let Self { line, name, value } = self;
        anyhow!("line {line}: {name} is \"{value:.60}\": {complaint}")
    }
}

/// Keeps track of which properties have been asked for.
pub struct Properties(Vec<Property>);

impl Properties {
    pub fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut lines = (1..).zip(text.split(['\n', '\r']).map(str::trim_start));
        let mut properties = Vec::new();
        while let Some((number, line)) = lines.next() {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let mut whole = line.to_owned();
            let mut last = line;
            while is_continued(last) {
                whole.pop();
                last = lines.next().map_or("", |(_, line)| line);
                whole.push_str(last);
            }
            properties.push(Property::new(number, &whole));
        }
        Self(properties)
    }

    /// Of two with one name the later counts.
    pub fn take(&mut self, name: &str) -> Option<Property> {
        self.0.extract_if(.., |it| it.name == name).last()
    }

    /// `parse` says what it expected in place of a value that it refuses.
    pub fn take_with<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let parsed = |it: Property| parse(&it.value).map_err(|complaint| it.wrong(&complaint));
        self.take(name).map(parsed).transpose()
    }

    /// Those that have not been taken.
    pub fn rest(&self) -> &[Property] {
        &self.0
    }
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_javas_forms_is_read() {
        let text = "\u{feff}a=0\r\n# b=0 \\\n b : 2 \r! c=0\n\nc\t3\\\n  4\na = 1";
        let mut properties = Properties::parse(text);
        let found = ["a", "b", "c"].map(|name| properties.take(name).unwrap());
        assert_eq!(
            found.each_ref().map(|it| (it.line, &*it.value)),
            [(8, "1"), (3, "2"), (6, "34")]
        );
        assert!(properties.rest().is_empty());
    }
}
