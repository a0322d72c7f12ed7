//! Adjacency lists: in each row, a vertex and then its neighbours.

use std::collections::HashSet;

use super::collector::Collector;
use super::error::{Error, Result};
use super::graphalytics::has_extension;
use super::lines::Lines;
use super::row::Row;
use super::sample::{Sample, values};
use super::spelling::{Spelling, is_whole};

/// Whether the file's name says so, or rows of many lengths each start with another vertex.
pub(super) fn is_meant(sample: &Sample, name: &str) -> bool {
    let (rows, heads) = (&sample.rows, values(&sample.rows, 0));
    let widths: HashSet<usize> = rows.iter().map(Row::width).collect();
    let fields = || rows.iter().flat_map(Row::iter).filter(|it| !it.is_empty());
    let has_only_ids = match sample.is_all {
        true => fields().all(|it| heads.contains(it)),
        false => widths.len() > 4 && fields().all(is_whole),
    };
    has_extension(name, "adjlist")
        || (heads.len() == rows.len() && widths.len() > 2 && has_only_ids)
}

pub(super) fn read(lines: &mut Lines, sample: &Sample, collector: &mut Collector) -> Result<()> {
    let options = collector.options;
    if options.format.is_none() {
        collector.notes.push("each row is read as a vertex and its neighbours".into());
    }
    if let Some(row) = sample.rows.iter().find(|row| row.get(1).starts_with(b"{")) {
        let error = Error::broken("this looks like a multiline adjacency list, which is not read");
        return Err(error.settled_by("save it with NetworkX's `write_edgelist`").at(row.line));
    }
    let fields = sample.rows.iter().flat_map(Row::iter).map(without_colon);
    let spelling = Spelling::of(fields, options.ids);
    let (comments, mut row, mut spare) = (sample.comments(spelling, 0), Row::default(), vec![]);
    if options.has_header == Some(true) {
        lines.next(sample.dialect, comments, &mut row)?;
    }
    while lines.next(sample.dialect, comments, &mut row)? {
        let (head, line) = (without_colon(row.get(0)), row.line);
        if spelling.is_missing(head, row.is_quoted(0)) {
            let error = Error::broken("the row starts with no vertex");
            collector.incomplete(line, || error.settled_by("pass --skip-incomplete"))?;
            continue;
        }
        let mut id = |field, side, collector: &mut Collector| {
            collector.key(spelling.id(field, &mut spare).map_err(|it| it.at(line))?, side, line)
        };
        let source = id(head, 0, collector)?;
        // Spreadsheets fill short rows with empty cells.
        for field in row.iter().skip(1).filter(|it| !it.is_empty()) {
            let target = id(field, 1, collector)?;
            collector.edge([source, target], None)?;
        }
    }
    Ok(())
}

/// As in `1: 2 3`.
fn without_colon(field: &[u8]) -> &[u8] {
    field.strip_suffix(b":").unwrap_or(field)
}
