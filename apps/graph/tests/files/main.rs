//! Graph files as people have them.

mod bytes;
mod formats;
mod ids;
mod public;
mod tables;
mod weights;

use std::fs;
use std::ops::ControlFlow::Continue;

use tempfile::TempDir;
use yonder_graph::files::{self, EdgeList, Error, Format, IdKind, Options, Weights};

/// A file in a folder of its own, and how to read it.
struct File {
    folder: TempDir,
    name: &'static str,
    options: Options,
}

fn file(text: impl AsRef<[u8]>) -> File {
    named("graph.txt", text)
}

fn named(name: &'static str, text: impl AsRef<[u8]>) -> File {
    File { folder: TempDir::new().unwrap(), name, options: Options::default() }.beside(name, text)
}

fn weighted(text: impl AsRef<[u8]>) -> File {
    file(text).with(|it| it.weights = Weights::Needed)
}

impl File {
    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    fn with_ends(self, source: &str, target: &str) -> Self {
        self.with(|it| {
            (it.source_column, it.target_column) = (Some(source.into()), Some(target.into()))
        })
    }

    fn beside(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), text).unwrap();
        self
    }

    fn with_vertices(self, text: &str) -> Self {
        let path = self.folder.path().join("nodes");
        self.beside("nodes", text).with(|it| it.vertices = Some(path))
    }

    fn read(&self) -> Result<EdgeList, Error> {
        files::read(self.folder.path().join(self.name), &self.options, |_| Continue(()))
    }

    fn start(&self) -> String {
        let text = fs::read(self.folder.path().join(self.name)).unwrap();
        format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(200)]))
    }

    /// `wanted` is as [`describe`] gives it.
    #[track_caller]
    fn is(self, wanted: &str) -> Self {
        let found = self.read().map(|it| describe(&it)).map_err(|it| it.to_string());
        assert_eq!(found.as_deref(), Ok(wanted), "{}", self.start());
        self
    }

    #[track_caller]
    fn notes(self, words: &str) -> Self {
        let notes = self.read().unwrap().notes;
        assert!(notes.iter().any(|it| it.contains(words)), "{notes:?} for {}", self.start());
        self
    }

    /// The message has the file's name, `line`, and each of the words between `...`.
    #[track_caller]
    fn fails(self, line: u64, words: &str) -> Self {
        let found = self.read().map_or_else(|it| it.to_string(), |it| describe(&it));
        let place = if line == 0 { ": ".into() } else { format!(", line {line}: ") };
        let mut rest = found.split_once(&format!("{}{place}", self.name)).map(|it| it.1);
        for part in words.split(" ... ") {
            rest = rest.and_then(|rest| Some(rest.split_once(part)?.1));
        }
        assert!(rest.is_some(), "got {found:?} for {}", self.start());
        self
    }
}

/// Edges as `a>b` or `a-b`, with `:weight`, and then the vertices that have none.
fn describe(graph: &EdgeList) -> String {
    let (id, mark) = (|it| graph.ids.get(it), if graph.is_directed { '>' } else { '-' });
    let edges = graph.edges.iter().enumerate().map(|(at, [source, target])| {
        let weight = graph.weights.as_ref().map(|it| format!(":{}", it[at]));
        format!("{}{mark}{}{}", id(*source), id(*target), weight.unwrap_or_default())
    });
    let alone = (0..graph.ids.len() as u32).filter(|it| !graph.edges.as_flattened().contains(it));
    edges.chain(alone.map(|it| id(it).to_string())).collect::<Vec<_>>().join(" ")
}

/// More edges than the reader looks at before it decides on a layout.
fn many(row: impl Fn(u64, u64) -> String) -> String {
    (0..2000).map(|it| row(it * 7 % 1000 + 1, it / 2 + 1) + "\n").collect()
}
