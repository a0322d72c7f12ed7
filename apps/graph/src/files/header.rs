//! Finds where a table's title and header end and its edges begin.

use super::columns;
use super::error::{Error, Result};
use super::ids::plain_number;
use super::options::{Column, Options, Weights};
use super::row::Row;
use super::sample::{Sample, cells, usual_width};
use super::spelling::{is_missing, is_whole};
use super::weight::is_number;

/// How many rows may come before the edges.
pub(super) const MOST_TITLES: usize = 30;

/// The rows at the top of a sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct Top {
    pub titles: usize,
    pub has_header: bool,
}

pub(super) fn find(sample: &Sample, options: &Options) -> Result<Top> {
    if let Some(titles) = named(sample, options) {
        return Ok(Top { titles, has_header: true });
    }
    let rows = &sample.rows[..];
    let most = most_titles(options);
    let is_title = |at: &usize| {
        rows[*at].filled() == 1 && !has_number(&rows[*at]) && !recurs(rows, *at, [0, 1])
    };
    let titles = (0..rows.len().min(most)).take_while(is_title).count();
    // Where no row has two fields, the first is as much to blame as any.
    let titles = if rows.get(titles).is_some_and(|row| row.filled() > 1) { titles } else { 0 };
    if options.has_header == Some(false) {
        return Ok(Top { titles, has_header: false });
    }
    if let Some((row, below)) =
        rows[titles..].split_first().filter(|_| options.has_header.is_none())
        && has_numbers_for_names(row, 0)
        && !is_numbered(row, below)
        && !sample.dialect.is_blanks()
        && below.len() > 3
        && (2..row.len())
            .any(|column| cells(below, column).all(|it| it.iter().any(|it| b".,".contains(it))))
    {
        let cause = "this row may be an edge, or number the columns as pandas does";
        return Err(Error::ambiguous(cause, "pass --header or --no-header").at(row.line));
    }
    let above = unlike_the_rest(rows).min(most + 1);
    if above <= titles {
        let is_numbered =
            rows[titles..].split_first().is_some_and(|(row, below)| is_numbered(row, below));
        // A name that is never looked up would let any row pass for a header.
        let weight = options.weight_column.as_ref().filter(|_| options.weights == Weights::Needed);
        let columns = [options.source_column.as_ref(), options.target_column.as_ref(), weight];
        let is_implied = columns.iter().any(|it| matches!(it, Some(Column::Name(_))));
        let has_header = is_numbered || options.has_header == Some(true) || is_implied;
        return Ok(Top { titles, has_header });
    }
    let width = usual_width(&rows[above..]);
    if let Some(row) = rows[..above - 1].iter().find(|it| it.filled() == width)
        && !sample.dialect.is_blanks()
    {
        let cause = "this row is unlike those further down, and may be a title or an edge";
        return Err(Error::ambiguous(cause, "pass --skip-lines or --no-header").at(row.line));
    }
    let last = &rows[above - 1];
    let fits = if sample.dialect.is_blanks() { last.len() == width } else { last.filled() >= 2 };
    Ok(Top { titles: above - usize::from(fits), has_header: fits })
}

fn most_titles(options: &Options) -> usize {
    if options.skip_lines.is_some() { 0 } else { MOST_TITLES }
}

/// The row that names an edge's ends.
pub(super) fn named(sample: &Sample, options: &Options) -> Option<usize> {
    let rows = &sample.rows[..];
    let is_header = |&at: &usize| {
        let (row, below) = (&rows[at], &rows[at + 1..]);
        let Some((ends, is_sure)) = names_ends(row, options) else { return false };
        // Rows that are only split by blanks would let any sentence with "from" and "to" pass.
        let width = if below.is_empty() { row.len() } else { usual_width(below) };
        let lines_up = ends == [0, 1] || row.len() == width || row.len() + 1 == width;
        let is_edge =
            |at: usize| ends.iter().all(|it| is_whole(rows[at].get(*it))) || recurs(rows, at, ends);
        let is_name = match is_sure {
            true => !has_number(row) || !(below.is_empty() || is_edge(at)),
            false => !is_edge(at) && is_set_apart(rows, at, ends),
        };
        width >= 2 && (lines_up || !sample.dialect.is_blanks()) && is_name && !(0..at).any(is_edge)
    };
    let mut candidates = 0..rows.len().min(most_titles(options) + 1);
    candidates.find(is_header).filter(|_| options.has_header != Some(false))
}

/// Whether a row such as `u,v` or `node1,node2`, which might be an edge, is unlike the edges.
fn is_set_apart(rows: &[Row], at: usize, ends: [usize; 2]) -> bool {
    let (row, below) = (&rows[at], &rows[at + 1..]);
    let Some(next) = below.first() else { return false };
    let is_generic = ends.iter().all(|it| columns::is_generic(row.get(*it)));
    let is_letter = row.get(ends[0]).len() == 1 && cells(below, ends[0]).all(|it| it.len() > 1);
    let is_unlike = has_number(next) || ((is_generic || is_letter) && !has_kin(row, below, ends));
    is_unlike && !has_number(row) && rows[..at].iter().all(|title| title.filled() < row.filled())
}

/// The columns that `row` names as an edge's ends, and whether they could not as well be ids.
pub(super) fn names_ends(row: &Row, options: &Options) -> Option<([usize; 2], bool)> {
    let chosen = [&options.source_column, &options.target_column];
    let find = |column: &Column| columns::find(column, Some(row), "").ok();
    if let [Some(source), Some(target)] = chosen
        && chosen.iter().any(|it| matches!(it, Some(Column::Name(_))))
        && let (Some(source), Some(target)) = (find(source), find(target))
    {
        return Some(([source, target], true));
    }
    let is_generic = row.iter().take(2).filter(|it| columns::is_generic(it)).count() == 2;
    let pair = columns::pairs(row).first().map(|pair| (pair.columns, pair.is_sure()));
    pair.or(is_generic.then_some(([0, 1], false)))
}

/// Refuses a header that may be an edge, and a first edge that may belong to the header.
pub(super) fn check(header: &Row, rows: &[Row], options: &Options) -> Result<()> {
    if let Some((ends, _)) = names_ends(header, options).filter(|_| options.has_header.is_none()) {
        let is_id = |name| rows.iter().any(|row| ends.iter().any(|it| row.get(*it) == name));
        if ends.iter().all(|it| is_id(header.get(*it))) && !rows.iter().any(has_number) {
            let cause = "these names are also ids further down, so this may be a header or an edge";
            return Err(Error::ambiguous(cause, "pass --header or --no-header").at(header.line));
        }
    }
    if options.format.is_none()
        && rows.len() > 2
        && rows[0].filled() > 1
        && unlike_the_rest(rows) > 0
    {
        let cause = "this row has words where the others have numbers, as a row of units does";
        let remedy = "delete it, or pass --format edges if it is an edge";
        return Err(Error::ambiguous(cause, remedy).at(rows[0].line));
    }
    Ok(())
}

fn has_number(row: &Row) -> bool {
    row.iter().any(is_number)
}

/// Whether an id of row `at` is in another row that is not a copy of it.
fn recurs(rows: &[Row], at: usize, ends: [usize; 2]) -> bool {
    let ids = ends.map(|column| rows[at].get(column));
    rows.iter()
        .map(|row| ends.map(|column| row.get(column)))
        .any(|others| others != ids && others.iter().any(|it| !it.is_empty() && ids.contains(it)))
}

/// Whether ids below differ from those of `row` only in their ends, as `n3` does from `n1`.
fn has_kin(row: &Row, below: &[Row], ends: [usize; 2]) -> bool {
    let name = row.get(ends[0]);
    let stem = &name[..name.len().saturating_sub(1)];
    let is_kin = |id: &[u8]| {
        let rest = id.strip_prefix(stem).filter(|it| !it.is_empty());
        rest.is_some_and(|it| (it.len() == 1 && !is_whole(it)) || (is_whole(it) && stem != b""))
    };
    below.iter().any(|other| other.get(ends[0]) != name && is_kin(other.get(ends[0])))
}

/// How many rows at the top have words where the rest have numbers.
fn unlike_the_rest(rows: &[Row]) -> usize {
    let tail = &rows[rows.len() / 2..];
    let is_numeric = |column: &usize| {
        2 * tail.iter().filter(|row| is_number(row.get(*column))).count() > tail.len()
    };
    let numeric: Vec<usize> = (0..usual_width(tail).min(256)).filter(is_numeric).collect();
    let is_unlike = |at: &usize| {
        let cells = || numeric.iter().map(|column| rows[*at].get(*column));
        // A damaged first edge is no header.
        let is_word = |cell: &[u8]| !is_missing(cell) && !cell[0].is_ascii_digit();
        let has_words = cells().any(is_word) || (!numeric.is_empty() && rows[*at].filled() == 1);
        has_words && !cells().any(is_number) && !recurs(rows, *at, [0, 1])
    };
    (0..rows.len().saturating_sub(1).min(MOST_TITLES)).take_while(is_unlike).count()
}

/// Whether the fields after the first `skip` are 0, 1, 2 and so on.
pub(super) fn has_numbers_for_names(row: &Row, skip: usize) -> bool {
    row.iter().skip(skip).zip(0..).all(|(name, at)| plain_number(name) == Some(at))
}

/// pandas numbers the columns that have no names: `,0,1` with its index, and `0,1` without.
fn is_numbered(row: &Row, below: &[Row]) -> bool {
    let has_index = row.get(0).is_empty();
    let counts = has_numbers_for_names(row, has_index.into());
    let is_unlike = |it: &Row| match has_index {
        true => !it.get(0).is_empty(),
        false => !is_number(it.get(0)) && !is_number(it.get(1)),
    };
    row.filled() >= 2 && counts && !below.is_empty() && below.iter().all(is_unlike)
}
