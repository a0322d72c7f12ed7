//! What a file says about itself, in SNAP's and KONECT's comments and Excel's `sep=` line.

use super::error::{Error, ErrorKind, Result};
use super::lines::{Lines, first_line};
use super::row::Remark;

/// A number that a file declares.
#[derive(Clone, Debug)]
pub(super) struct Count {
    pub value: u64,
    /// Where it stands, as in "line 2".
    pub place: String,
    pub line: Option<u64>,
}

impl Count {
    pub const REMEDY: &str = "pass --ignore-counts to read the file as it is";

    /// A count beyond 64 bits is as much too large as any other.
    pub fn parse(word: &str, line: u64) -> Option<Self> {
        let digits = word.trim_end_matches([',', ';', '.']).replace(',', "");
        let is_count = !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
        let value = digits.parse().unwrap_or(u64::MAX);
        is_count.then(|| Self { value, place: format!("line {line}"), line: Some(line) })
    }

    /// The same, for a message that is about its own line.
    pub fn here(&self) -> &str {
        if self.line.is_some() { "the file" } else { &self.place }
    }

    /// The file has `found` instead.
    pub fn belied(&self, found: u64, what: &str) -> Error {
        let (Self { value, line, .. }, place) = (self, self.here());
        let hint = if found < *value { ", so it may be cut short" } else { "" };
        let cause = format!("{place} declares {value} {what}, but there are {found}{hint}");
        Error::broken(cause).settled_by(Self::REMEDY).at_any(*line)
    }

    pub fn as_vertices(&self) -> Result<u32> {
        u32::try_from(self.value).ok().filter(|it| *it < u32::MAX).ok_or_else(|| {
            let (Self { value, line, .. }, place) = (self, self.here());
            let cause = format!("the graph is too large: {place} declares {value} vertices");
            let remedy = "32 bits must number them; pass --ignore-counts if the count is wrong";
            Error::new(ErrorKind::TooLarge, cause).settled_by(remedy).at_any(*line)
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Declared {
    pub separator: Option<u8>,
    pub is_directed: Option<bool>,
    /// Sources and targets are two sets of vertices, each numbered from 1.
    pub is_bipartite: bool,
    /// The highest source and target, where the vertices are numbered from 1.
    pub last_ids: Option<[Count; 2]>,
    /// The number of vertices, whatever their ids.
    pub vertices: Option<Count>,
    pub edges: Option<Count>,
    /// SNAP may count an edge once and list it in both directions, or the other way round.
    pub counts_loosely: bool,
    pub weight_column: Option<usize>,
    pub is_konect: bool,
    /// The format says that each row is an edge, with its ends first.
    pub is_edge_list: bool,
    /// NetworkX dates its adjacency lists, and not its edge lists.
    pub is_adjacency_list: bool,
    /// The line that says that some rows remove edges.
    pub dynamic: Option<u64>,
    /// The line and words of a Matrix Market banner.
    pub banner: Option<(u64, Vec<String>)>,
    /// The last comment, which may name the columns.
    pub last_comment: Option<(u64, Vec<u8>)>,
}

impl Declared {
    /// Takes the comments and blank lines that a file starts with.
    pub fn read(&mut self, lines: &mut Lines) -> Result<()> {
        loop {
            let number = lines.number();
            let Some(line) = lines.peek()?.map(<[u8]>::to_vec) else { return Ok(()) };
            // NetworkX starts with `#script.py`, and goes on with `# GMT`.
            let next = first_line(&lines.rest()?[line.len()..]).map_or(Remark::No, Remark::of);
            let is_taken = match line.trim_ascii() {
                [] => true,
                [b's', b'e', b'p', b'=', separator, ..]
                | [b'"', b's', b'e', b'p', b'=', separator, b'"', ..] => {
                    self.separator = Some(*separator).filter(|it| b",;|:".contains(it));
                    self.separator.is_some()
                }
                b"sep=" => {
                    self.separator = line.contains(&b'\t').then_some(b'\t');
                    true
                }
                _ => match Remark::of(&line) {
                    Remark::No => false,
                    remark => {
                        self.comment(&line, number) || [remark, next].contains(&Remark::Surely)
                    }
                },
            };
            if !is_taken {
                return Ok(());
            }
            lines.skip()?;
        }
    }

    /// Returns whether the comment declares anything.
    pub fn comment(&mut self, line: &[u8], number: u64) -> bool {
        let text = Remark::text(line);
        let previous = self.last_comment.replace((number, text.to_vec())).map(|it| it.0);
        let text = String::from_utf8_lossy(&text[..text.len().min(1024)]).to_lowercase();
        let words: Vec<&str> = text
            .split(|it: char| it.is_whitespace() || it == ':' || it == '=')
            .filter(|it| !it.is_empty())
            .collect();
        let is_percent = line.trim_ascii_start().starts_with(b"%");
        let count = |word: &str| Count::parse(word, number);
        match words[..] {
            ["matrixmarket", ..] if is_percent && self.banner.is_none() => {
                self.banner = Some((number, words[1..].iter().map(|it| (*it).into()).collect()));
            }
            _ if self.banner.is_some() => {}
            ["gmt", "mon" | "tue" | "wed" | "thu" | "fri" | "sat" | "sun", ..] if number == 2 => {
                self.is_adjacency_list = true;
            }
            [kind @ ("sym" | "asym" | "bip"), ..] if is_percent && previous.is_none() => {
                (self.is_konect, self.is_edge_list, self.is_bipartite) =
                    (true, true, kind == "bip");
                self.is_directed = Some(kind == "asym");
                self.dynamic = (words.get(1) == Some(&"dynamic")).then_some(number);
            }
            [edges, sources, targets, ..] if self.is_konect && self.edges.is_none() => {
                let counts = [edges, sources, targets].map(count);
                let [Some(edges), Some(sources), Some(targets)] = counts else { return false };
                let last = if sources.value > targets.value { &sources } else { &targets }.clone();
                let sides =
                    if self.is_bipartite { [sources, targets] } else { [last.clone(), last] };
                (self.edges, self.last_ids) = (Some(edges), Some(sides));
            }
            [kind @ ("directed" | "undirected"), ref rest @ ..] if self.is_directed.is_none() => {
                let is_so = match rest {
                    [] | ["true" | "yes" | "1"] => true,
                    ["false" | "no" | "0"] => false,
                    _ if rest.iter().take(3).any(|it| ["graph", "network"].contains(it)) => true,
                    _ => return false,
                };
                self.is_directed = Some((kind == "directed") == is_so);
            }
            ["nodes" | "vertices", vertices, ref rest @ ..]
                if text.contains(':') && matches!(rest, [] | ["edges", ..]) =>
            {
                self.vertices = count(vertices).or(self.vertices.take());
                if let ["edges", edges, ..] = rest {
                    (self.edges, self.counts_loosely) = (count(edges), true);
                }
            }
            ["edges", edges] if text.contains(':') => {
                (self.edges, self.counts_loosely) = (count(edges), true);
            }
            _ => return false,
        }
        true
    }
}
