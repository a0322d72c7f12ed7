//! Reads the rows of an edge list.

use super::collector::Collector;
use super::declared::Declared;
use super::error::{Error, ErrorKind, Result, quote};
use super::layout::{Fit, Layout};
use super::lines::Lines;
use super::plain::{Batch, Scanner};
use super::row::Row;
use super::weight;

pub(super) fn read(
    lines: &mut Lines,
    mut layout: Layout,
    declared: &Declared,
    collector: &mut Collector,
) -> Result<()> {
    collector.last_ids = declared.last_ids.clone().filter(|_| !collector.options.ignores_counts);
    let roles = layout.roles();
    let (mut batch, mut row, mut spare) = (Batch::default(), Row::default(), vec![]);
    loop {
        if let Some(roles) = &roles {
            let has_points = layout.notation.has_points();
            let scanner = Scanner { dialect: layout.dialect, roles, has_points };
            let len = scanner.scan(lines.rest()?, &mut batch);
            if len > 0 {
                collector.extend(&batch, lines.number())?;
                lines.advance(len, batch.ends.len() as u64);
                continue;
            }
        }
        if !lines.next(layout.dialect, layout.comments, &mut row)? {
            return Ok(());
        }
        take(&row, &mut layout, collector, &mut spare).map_err(|error| {
            let may_be_title = row.line == layout.start
                && layout.header.is_none()
                && error.kind() != ErrorKind::Weight;
            let remedy = format!("--skip-lines {} if the edges start below", row.line);
            if may_be_title && !declared.is_edge_list { error.or_by(&remedy) } else { error }
                .at(row.line)
        })?;
    }
}

fn take(
    row: &Row,
    layout: &mut Layout,
    collector: &mut Collector,
    spare: &mut Vec<u8>,
) -> Result<()> {
    if layout.header.as_ref().is_some_and(|header| header.iter().eq(row.iter())) {
        return Ok(());
    }
    let is_missing = |column| layout.spelling.is_missing(row.get(column), row.is_quoted(column));
    if let Some(side) = layout.ends.into_iter().position(is_missing) {
        return collector.incomplete(row.line, || missing_end(row, layout, side));
    }
    layout.check_width(row)?;
    let mut keys = [0; 2];
    for (side, column) in layout.ends.into_iter().enumerate() {
        keys[side] = collector.key(layout.spelling.id(row.get(column), spare)?, side, row.line)?;
    }
    if let Some(field) = layout.direction.map(|column| row.get(column)) {
        let is_mutual =
            is_mutual(field).or(field.is_empty().then_some(false)).ok_or_else(|| {
                let cause = format!("{} is neither `Directed` nor `Undirected`", quote(field));
                Error::ambiguous(cause, "correct it, or pass --directed or --undirected")
            })?;
        collector.are_mutual.push(is_mutual);
    }
    if layout.weight.is_none() && collector.needs_weights() && row.width() > layout.width {
        return Err(weight::missing("this edge may have a weight, but the first ones have none"));
    }
    let weight = layout.weight.map(|column| layout.notation.weight(row.get(column)));
    collector.edge(keys, weight.transpose()?)
}

/// Reads Gephi's `Type`, or a column `directed`.
pub(super) fn is_mutual(field: &[u8]) -> Option<bool> {
    let is = |words: &[&str]| words.iter().any(|it| field.eq_ignore_ascii_case(it.as_bytes()));
    let is_mutual = is(&["undirected", "mutual", "false"]);
    (is_mutual || is(&["directed", "true"])).then_some(is_mutual)
}

fn missing_end(row: &Row, layout: &Layout, side: usize) -> Error {
    let (end, column) = (["source", "target"][side], layout.ends[side]);
    let error =
        |cause| Error::broken(cause).settled_by("pass --skip-incomplete to leave out such rows");
    match row.get(column) {
        b"" if row.len() == 1 => {
            let error =
                error(format!("{} is only one field, and an edge has two", quote(row.get(0))));
            let error = error.or_by("--separator");
            if layout.fit == Fit::Exact { error.or_by("--format adjacency") } else { error }
        }
        b"" if column == 0 && row.line == layout.start && layout.header.is_none() => {
            error("the first row has nothing in column 1".into()).or_by("--format matrix")
        }
        b"" => error(format!("the edge has no {end} in column {}", column + 1)),
        field => error(format!("the {end} {} stands for a missing value", quote(field)))
            .or_by("--ids names if it is a name"),
    }
}
