//! What every row of an edge list must look like.

use super::error::{Error, Result};
use super::lines::Comments;
use super::plain::Role;
use super::row::{Dialect, Row};
use super::spelling::{Spelling, is_fraction, is_whole};
use super::weight::Notation;

pub(super) struct Layout {
    pub dialect: Dialect,
    pub comments: Comments,
    /// Files that were joined have it again further down.
    pub header: Option<Row>,
    /// The line of the first edge.
    pub start: u64,
    pub ends: [usize; 2],
    /// Only if weights are wanted.
    pub weight: Option<usize>,
    /// The column that says whether an edge is directed.
    pub direction: Option<usize>,
    pub spelling: Spelling,
    pub notation: Notation,
    /// How many fields a row has, without empty ones at its end.
    pub width: usize,
    /// The same with them, in the first row.
    pub len: usize,
    pub fit: Fit,
}

/// How far a row may depart from the layout's width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Any,
    /// The header names the columns, and rows may leave out the last ones.
    Header,
    /// The format fixes the columns, and rows may add to them.
    Format,
    /// Another width may mean that the file is no edge list.
    Exact,
    /// The same, but rows may leave out their weight.
    Weighted,
}

impl Layout {
    pub fn check_width(&self, row: &Row) -> Result<()> {
        let (found, usual) = (row.width(), self.width);
        let is_exact = found <= usual && usual <= row.len();
        let (others, remedy) = match self.fit {
            Fit::Header if found > usual => (
                "the header has",
                "quote any field that holds the separator, or pass --row-names if the first column \
                 has no name, or --format edges to ignore the last",
            ),
            // Between blanks an empty cell vanishes, and those after it move up.
            Fit::Header if self.dialect.is_blanks() && row.len() < usual.min(self.len) => (
                "the header has",
                "fill its empty cells, or pass --format edges if they are the last",
            ),
            Fit::Format if found < usual => ("the banner calls for", "correct either"),
            Fit::Weighted if found == 2 || (found == 3 && is_fraction(row.get(2))) => return Ok(()),
            Fit::Exact | Fit::Weighted if !is_exact => (
                "others have",
                "pass --format adjacency if rows list neighbours, --format edges if each is one \
                 edge, or --separator",
            ),
            _ => return Ok(()),
        };
        Err(Error::ambiguous(format!("this row has {found} fields, and {others} {usual}"), remedy))
    }

    /// The fields of a line that may take the short cut, if any may.
    pub fn roles(&self) -> Option<Vec<Role>> {
        let role = |column| match column {
            _ if column == self.ends[0] => Role::Source,
            _ if column == self.ends[1] => Role::Target,
            _ if Some(column) == self.weight => Role::Weight,
            _ if column < self.width => Role::Other,
            _ => Role::Empty,
        };
        let last = self.ends[0].max(self.ends[1]).max(self.weight.unwrap_or(0));
        // A header of numbers would pass for an edge when it comes again.
        let is_possible = self.direction.is_none()
            && last < self.width.min(self.len)
            && self.weight.is_none_or(|it| !self.ends.contains(&it))
            && self.header.as_ref().is_none_or(|it| !is_whole(it.get(self.ends[0])));
        let len = if self.fit == Fit::Header { self.len } else { self.len.max(self.width) };
        is_possible.then(|| (0..len).map(role).collect())
    }
}
