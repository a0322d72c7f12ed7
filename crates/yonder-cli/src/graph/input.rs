//! The flags that say how to read a graph file.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use yonder_graph::files::{Column, Format, IdKind, Options, Weights};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Reading the file")]
pub struct Input {
    /// Let every edge lead both ways
    #[arg(long, conflicts_with = "directed")]
    undirected: bool,
    /// Let every edge lead one way, which is the default unless the file says otherwise
    #[arg(long)]
    directed: bool,
    /// A list or table of all vertices, including those without edges
    #[arg(long, value_name = "FILE")]
    vertices: Option<PathBuf>,
    /// How the file is laid out
    #[arg(long)]
    format: Option<Layout>,
    /// What stands between fields: one character, `tab`, or `space` for any run of blanks
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// The first row names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is an edge
    #[arg(long)]
    no_header: bool,
    /// Skip this many lines, such as a title, before the header or the first edge
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// The first column numbers the rows, and the header, if any, leaves it out
    #[arg(long)]
    row_names: bool,
    /// The column where edges start, by name or counted from 1
    #[arg(long, value_name = "COLUMN")]
    source_column: Option<Column>,
    /// The column where edges end
    #[arg(long, value_name = "COLUMN")]
    target_column: Option<Column>,
    /// The column of weights
    #[arg(long, value_name = "COLUMN")]
    weight_column: Option<Column>,
    /// The column of ids in the file of vertices
    #[arg(long, value_name = "COLUMN")]
    id_column: Option<Column>,
    /// Let every edge weigh 1
    #[arg(long, conflicts_with = "weight_column")]
    unit_weights: bool,
    /// When two ids are the same vertex
    #[arg(long, value_name = "KIND")]
    ids: Option<Kind>,
    /// The decimal mark in weights
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// Disregard the numbers of vertices and edges that the file declares
    #[arg(long)]
    ignore_counts: bool,
    /// Accept edges whose ends the file of vertices does not list
    #[arg(long)]
    add_vertices: bool,
    /// Leave out rows that lack an id
    #[arg(long)]
    skip_incomplete: bool,
    /// Sources and targets are two sets of vertices, whose ids get an L or an R
    #[arg(long, conflicts_with = "vertices")]
    bipartite: bool,
    /// A double quote is an ordinary character
    #[arg(long)]
    no_quotes: bool,
    /// Every line that starts with # or % is a comment
    #[arg(long, conflicts_with = "no_comments")]
    comments: bool,
    /// Ids may start with # or %, as hashtags do
    #[arg(long)]
    no_comments: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Layout {
    /// An edge in each row: SNAP, KONECT, Graphalytics, CSV and TSV
    Edges,
    /// In each row, a vertex and then its neighbours
    Adjacency,
    /// A table with a row and a column for each vertex
    Matrix,
    /// Matrix Market
    Mtx,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Kind {
    /// By value: 7, 007 and 7.0 are one vertex
    Numbers,
    /// By their bytes
    Names,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq)]
enum Mark {
    Point,
    Comma,
}

impl Input {
    /// The reader's options, for an algorithm that needs weights or one that does not.
    pub fn options(&self, needs_weights: bool) -> Options {
        let either = |yes: bool, no: bool| (yes || no).then_some(yes);
        let mut options = Options::default();
        options.weights = match (needs_weights, self.unit_weights) {
            (false, _) => Weights::Ignored,
            (true, false) => Weights::Needed,
            (true, true) => Weights::Unit,
        };
        options.is_directed = either(self.directed, self.undirected);
        options.vertices = self.vertices.clone();
        options.format = self.format.map(|layout| match layout {
            Layout::Edges => Format::Edges,
            Layout::Adjacency => Format::Adjacency,
            Layout::Matrix => Format::Matrix,
            Layout::Mtx => Format::MatrixMarket,
        });
        options.separator = self.separator;
        options.has_header = either(self.header, self.no_header);
        options.skip_lines = self.skip_lines;
        options.has_row_names = self.row_names;
        options.source_column = self.source_column.clone();
        options.target_column = self.target_column.clone();
        options.weight_column = self.weight_column.clone();
        options.id_column = self.id_column.clone();
        options.ids = self.ids.map(|kind| match kind {
            Kind::Numbers => IdKind::Numbers,
            Kind::Names => IdKind::Names,
        });
        options.has_decimal_comma = self.decimal.map(|mark| mark == Mark::Comma);
        options.ignores_counts = self.ignore_counts;
        options.adds_vertices = self.add_vertices;
        options.skips_incomplete_rows = self.skip_incomplete;
        options.is_bipartite = self.bipartite;
        options.ignores_quotes = self.no_quotes;
        options.has_comments = either(self.comments, self.no_comments);
        options
    }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        b"comma" => Ok(b','),
        b"semicolon" => Ok(b';'),
        [byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one character such as `,`, `;` or `|`, or `tab` or `space`"),
    }
}
