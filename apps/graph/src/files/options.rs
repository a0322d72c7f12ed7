//! What the caller says about a file, where the file itself does not.

use std::path::PathBuf;

/// How to read a graph file. Whatever is left as `None` is taken from the file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Whether the edges' weights are read.
    pub weights: Weights,
    /// `--directed` or `--undirected`. A file that says neither is directed.
    pub is_directed: Option<bool>,
    /// `--vertices`: a list or table of all vertices, including those without edges.
    pub vertices: Option<PathBuf>,
    /// `--format`.
    pub format: Option<Format>,
    /// `--separator`: the byte between fields. A space stands for any run of spaces and tabs.
    pub separator: Option<u8>,
    /// `--header` or `--no-header`: whether the first row names the columns.
    pub has_header: Option<bool>,
    /// `--skip-lines`: how many lines come before the header or the first edge.
    pub skip_lines: Option<u64>,
    /// `--row-names`: the first column numbers or names the rows, and the header leaves it out.
    pub has_row_names: bool,
    /// `--source-column`.
    pub source_column: Option<Column>,
    /// `--target-column`.
    pub target_column: Option<Column>,
    /// `--weight-column`.
    pub weight_column: Option<Column>,
    /// `--id-column`: the column of ids in the file of vertices.
    pub id_column: Option<Column>,
    /// `--ids`.
    pub ids: Option<IdKind>,
    /// `--decimal`: whether weights have a decimal comma, rather than a point.
    pub has_decimal_comma: Option<bool>,
    /// `--ignore-counts`: disregard the numbers of vertices and edges that the file declares.
    pub ignores_counts: bool,
    /// `--add-vertices`: accept edges whose ends the file of vertices does not list.
    pub adds_vertices: bool,
    /// `--skip-incomplete`: leave out rows that lack an id.
    pub skips_incomplete_rows: bool,
    /// `--bipartite`: sources and targets are two sets of vertices, whose ids get an `L` or an `R`.
    pub is_bipartite: bool,
    /// `--no-quotes`: `"` is an ordinary character.
    pub ignores_quotes: bool,
    /// `--comments` or `--no-comments`: whether a line such as `#rust,go` is a comment. One with a
    /// space after its `#` or `%` always is.
    pub has_comments: Option<bool>,
}

/// What becomes of the edges' weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// They are not read, whatever they hold.
    #[default]
    Ignored,
    /// Each must be finite and not negative. In a file that has none, every edge weighs 1.
    Needed,
    /// `--unit-weights`: every edge weighs 1, whatever the file says.
    Unit,
}

/// How a file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An edge in each row: SNAP, KONECT, Graphalytics' `.e`, CSV and TSV.
    Edges,
    /// In each row, a vertex and then its neighbours.
    Adjacency,
    /// A table with a row and a column for each vertex, with or without labels.
    Matrix,
    /// A Matrix Market file, in coordinate or array form.
    MatrixMarket,
}

/// When two ids are the same vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdKind {
    /// When they have the same value, as `7`, `007` and `7.0` do. Every id must be a whole number.
    Numbers,
    /// When they have the same bytes.
    Names,
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Column {
    /// Its position, counted from 1.
    Number(usize),
    /// Its name in the header, in any case.
    Name(String),
}

impl From<&str> for Column {
    /// Digits are a position, and anything else is a name.
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Number)
    }
}

/// How far reading has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes of the current file that have been read, before any decompression.
    pub bytes: u64,
    /// Its size, unless it is a pipe.
    pub total_bytes: Option<u64>,
}
