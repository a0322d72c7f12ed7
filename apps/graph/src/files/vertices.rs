//! Files of vertices: an id on each line, or a table such as Gephi's.

use super::collector::Collector;
use super::columns;
use super::declared::Declared;
use super::error::{Error, Result, quote};
use super::header::MOST_TITLES;
use super::lines::{Head, Lines};
use super::options::{Column, Options};
use super::row::{BLANKS, Row};
use super::sample::{SEPARATORS, Sample, cells, most, usual_width};
use super::spelling::{Spelling, is_whole};
use super::unnamed::are_counted;
use super::weight::is_number;

/// Names for the column of ids, the likeliest first.
const NAMES: [&str; 11] = [
    "id", "nodeid", "vertexid", "node", "vertex", "nodes", "vertices", "ids", "name", "names",
    "label",
];

pub(super) fn read(lines: &mut Lines, collector: &mut Collector) -> Result<()> {
    let (options, mut declared) = (collector.options, Declared::default());
    declared.read(lines)?;
    let sample = split(&lines.head()?, declared.separator, options);
    let (dialect, mut row, mut spare) = (sample.dialect, Row::default(), vec![]);
    let at = header(&sample.rows, options);
    let rows = &sample.rows[at.map_or(0, |at| at + 1)..];
    let mut header = at.map(|at| sample.rows[at].clone());
    if let Some(header) = &mut header {
        lines.skip_to(header.line)?;
        lines.take(dialect, &mut row)?;
        if usual_width(rows) == header.len() + 1 && are_counted(rows) {
            header.shift();
        }
    }
    let column = match (&options.id_column, &header) {
        (Some(column), _) => columns::find(column, header.as_ref(), "--id-column")?,
        (None, Some(header)) => named(header).unwrap_or(usize::from(header.get(0).is_empty())),
        (None, None) => 0,
    };
    let spelling = Spelling::of(cells(rows, column), options.ids);
    let mut total = None;
    while lines.next(dialect, sample.comments(spelling, 0), &mut row)? {
        let (field, line) = (row.get(column), row.line);
        total = (row.filled() < row.len() && is_total(field)).then_some(line);
        if spelling.is_missing(field, row.is_quoted(column)) {
            let error = Error::broken(format!("there is no id in column {}", column + 1));
            let error = error.settled_by("pass --skip-incomplete to leave out such rows");
            collector.incomplete(line, || error.or_by("--id-column").or_by("--ids names"))?;
        } else if header.as_ref().is_none_or(|header| !header.iter().eq(row.iter())) {
            collector.key(spelling.id(field, &mut spare).map_err(|it| it.at(line))?, 0, line)?;
        }
    }
    if let Some(line) = total.filter(|_| options.ids.is_none()) {
        let cause = "the last row may be a vertex, or sum up the others";
        return Err(Error::ambiguous(cause, "delete it, or pass --ids names").at(line));
    }
    let first = cells(rows, column).next().filter(|it| it.len() > 1 && !is_number(it));
    collector.close(quote(lines.name.as_bytes()), first.filter(|_| header.is_none()).map(Vec::from))
}

fn is_total(field: &[u8]) -> bool {
    ["total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale"]
        .contains(&&*columns::plain(field))
}

/// Spaces belong to the ids, unless they set numbers apart.
fn split(head: &Head, declared: Option<u8>, options: &Options) -> Sample {
    let separators = declared.into_iter().chain(options.separator).chain(SEPARATORS);
    let is_table = |sample: &Sample| {
        let rows = &sample.rows;
        sample.dialect.separator != BLANKS
            || options.separator == Some(BLANKS)
            || most(rows, 0, is_whole)
            || rows.iter().any(|row| row.is_quoted(0))
            || (sample.is_even() && named(&rows[0]) == Some(0))
    };
    let mut samples = separators.map(|it| Sample::new(head, it, options)).filter(Sample::is_split);
    samples.find(is_table).unwrap_or_else(|| Sample::new(head, b'\t', options))
}

fn named(header: &Row) -> Option<usize> {
    let names: Vec<String> = header.iter().map(columns::plain).collect();
    NAMES.iter().find_map(|name| names.iter().position(|it| it == name))
}

/// The row that names the columns.
fn header(rows: &[Row], options: &Options) -> Option<usize> {
    let width = usual_width(rows);
    let is_header = |row: &Row| match &options.id_column {
        Some(column @ Column::Name(_)) => columns::find(column, Some(row), "").is_ok(),
        _ => named(row).is_some() && !row.iter().any(is_number),
    };
    let is_title = |row: &&Row| row.filled() < width && !is_whole(row.get(0));
    let titles = rows.iter().take(MOST_TITLES).take_while(is_title).count();
    // A title may be `Nodes`, so the lowest such row is the header.
    if let Some(at) = rows.iter().take(titles + 1).rposition(is_header) {
        return Some(at);
    }
    let (first, rest) = rows.split_first()?;
    let is_unlike = |column| !is_number(first.get(column)) && most(rest, column, is_number);
    let is_index = first.get(0).is_empty();
    (is_index || (0..first.len().min(256)).any(is_unlike)).then_some(0)
}
