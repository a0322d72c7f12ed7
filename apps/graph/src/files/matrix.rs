//! Adjacency matrices as tables, which Gephi, pandas and R save with labels and NumPy without.

use super::collector::Collector;
use super::error::{Error, Result, quote};
use super::ids::Id;
use super::lines::Lines;
use super::options::IdKind;
use super::row::Row;
use super::sample::{Sample, cells, most};
use super::spelling::{Spelling, is_missing};
use super::weight::{Notation, is_number};

/// Whether the rows have the labels of the columns. A square without labels is refused.
pub(super) fn is_meant(sample: &Sample) -> Result<bool> {
    let rows = without_titles(&sample.rows);
    let is_square = |rows: &[Row], side: usize| {
        rows.len() == side || (!sample.is_all && (1..side).contains(&rows.len()))
    };
    let has_no_loops = |rows: &[Row], skip: usize| {
        rows.iter().zip(skip..).all(|(row, column)| is_zero(row.get(column)))
    };
    if let Some(labels) = labels(rows) {
        let are_numbers =
            |column| !most(&rows[1..], column, |it| !is_number(it) && !is_missing(it));
        // pandas gives a few edges in unnamed columns the same labels.
        let is_clear = labels.len() > 3 || labels[0] != b"0" || has_no_loops(&rows[1..], 1);
        return Ok(is_square(&rows[1..], labels.len())
            && (1..=labels.len()).all(are_numbers)
            && is_clear);
    }
    let side = rows.first().map_or(0, Row::width);
    let is_even =
        rows.iter().all(|row| row.width() == side && row.iter().take(side).all(is_number));
    let are_bits = || rows.iter().flat_map(Row::iter).all(|it| matches!(it, b"" | b"0" | b"1"));
    if side >= 3 && is_square(rows, side) && is_even && (has_no_loops(rows, 0) || are_bits()) {
        let cause = "the table is square, so it may be an adjacency matrix";
        return Err(
            Error::ambiguous(cause, "pass --format matrix or --format edges").at(rows[0].line)
        );
    }
    Ok(false)
}

fn without_titles(rows: &[Row]) -> &[Row] {
    let is_title = |row: &&Row| row.width() == 1 && !is_number(row.get(0));
    &rows[rows.iter().take_while(is_title).count()..]
}

fn is_zero(cell: &[u8]) -> bool {
    cell == b"0" || (cell.starts_with(b"0") && cell.iter().all(|byte| b"0.,eE+".contains(byte)))
}

/// The first row without its corner, if the other rows start with the same labels.
fn labels(rows: &[Row]) -> Option<Vec<&[u8]>> {
    let [top, next, ..] = rows else { return None };
    // R leaves the corner out.
    let has_corner = top.len() == next.len();
    let labels: Vec<&[u8]> = top.iter().take(top.width()).skip(has_corner.into()).collect();
    let is_label = !is_number(top.get(0)) || (!has_corner && top.is_quoted(0));
    let (mut one, mut other, spelling) = (vec![], vec![], Spelling::Given(IdKind::Numbers));
    let match_up = labels.iter().zip(cells(&rows[1..], 0)).all(|(label, head)| {
        let ids = (spelling.id(label, &mut one), spelling.id(head, &mut other));
        *label == head || matches!(ids, (Ok(one), Ok(other)) if one == other)
    });
    (labels.len() >= 2
        && (next.width()..=next.len()).contains(&(labels.len() + 1))
        && is_label
        && match_up)
        .then_some(labels)
}

/// A cell that is neither empty nor 0 is an edge from its row to its column.
pub(super) fn read(lines: &mut Lines, sample: &Sample, collector: &mut Collector) -> Result<()> {
    let (options, dialect, mut row) = (collector.options, sample.dialect, Row::default());
    let rows = without_titles(&sample.rows);
    let Some(top) = rows.first().or(sample.rows.first()) else { return Ok(()) };
    lines.skip_to(top.line)?;
    if options.format.is_none() {
        collector
            .notes
            .push("the table is read as an adjacency matrix, from rows to columns".into());
    }
    let is_labelled = labels(rows).is_some() || !top.iter().take(top.width()).all(is_number);
    let skip = usize::from(options.has_header.unwrap_or(is_labelled));
    let spelling = Spelling::of(top.iter(), options.ids);
    let comments = sample.comments(spelling, 0);
    let label = |field: &[u8], line, collector: &mut Collector| {
        collector.key(spelling.id(field, &mut vec![]).map_err(|it| it.at(line))?, 0, line)
    };
    let mut columns = vec![];
    if skip == 1 && lines.next(dialect, comments, &mut row)? {
        let lacks_corner = rows.get(1).is_some_and(|next| next.width() > top.len());
        for field in row.iter().take(row.width()).skip(usize::from(!lacks_corner)) {
            columns.push(label(field, row.line, collector)?);
        }
    }
    let cells = rows.iter().skip(skip).flat_map(|row| row.iter().skip(skip));
    let (mut notation, mut count) = (Notation::of(cells, dialect, options), 0);
    while lines.next(dialect, comments, &mut row)? {
        let line = row.line;
        for column in (0..row.width() as u64).filter(|_| count == 0 && skip == 0) {
            columns.push(collector.key(column.into(), 1, line)?);
        }
        if row.width() > columns.len() + skip || row.len() < columns.len() + skip {
            let cause = format!("this row has {} cells, not {}", row.len() - skip, columns.len());
            return Err(Error::broken(cause).at(line));
        }
        let source = match skip {
            0 => collector.key(Id::Number(count), 0, line)?,
            _ if row.get(0).is_empty() => {
                return Err(Error::broken("the row has no label").at(line));
            }
            _ => label(row.get(0), line, collector)?,
        };
        for (cell, target) in row.iter().skip(skip).zip(&columns) {
            if (is_missing(cell) && !cell.starts_with(b"#")) || is_zero(cell) {
                continue;
            }
            if !is_number(cell) {
                return Err(Error::broken(format!("{} is not a number", quote(cell))).at(line));
            }
            let weight = collector.needs_weights().then(|| notation.weight(cell));
            collector.edge([source, *target], weight.transpose().map_err(|it| it.at(line))?)?;
        }
        count += 1;
    }
    if count != columns.len() as u64 && !options.is_bipartite {
        let cause = format!("the matrix has {count} rows and {} columns", columns.len());
        let remedy = "pass --bipartite to make them two sets of vertices";
        return Err(Error::ambiguous(cause, remedy).at(top.line));
    }
    Ok(())
}
