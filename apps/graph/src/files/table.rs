//! Works out the layout of an edge list from its first rows.

use super::collector::Collector;
use super::declared::Declared;
use super::error::{Error, Result, quote};
use super::layout::{Fit, Layout};
use super::lines::Lines;
use super::options::{Column, Options};
use super::row::{Dialect, Remark, Row};
use super::sample::{SEPARATORS, Sample, cells, most, shared, usual_width};
use super::spelling::{Spelling, is_fraction, is_whole};
use super::weight::{Notation, is_number};
use super::{columns, edges, header, unnamed};

/// Leaves `lines` at the first edge.
pub(super) fn open(
    lines: &mut Lines,
    mut sample: Sample,
    declared: &mut Declared,
    collector: &mut Collector,
) -> Result<Layout> {
    let options = collector.options;
    if let Some(line) = declared.dynamic.filter(|_| options.format.is_none()) {
        let cause = "the network is dynamic, so some of its rows remove edges";
        return Err(Error::ambiguous(cause, "pass --format edges to add them all").at(line));
    }
    let commented = commented_header(lines, &sample, declared, options)?;
    let mut header = match commented {
        Some(_) if options.has_header.is_none() && !has_words_on_top(&sample) => None,
        _ => take_top(lines, &mut sample, collector)?,
    };
    let (rows, dialect) = (&sample.rows[..], sample.dialect);
    if let Some(header) = header.as_mut().filter(|it| has_row_names(it, rows, options)) {
        header.shift();
    }
    let names = header.clone().or(commented);
    let ends = ends(names.as_ref(), &sample, declared, collector)?;
    if let Some(names) = names.as_ref().filter(|_| header.is_none() && ends != [0, 1]) {
        let ([source, target], line) = (ends.map(|it| it.saturating_add(1)), names.line);
        collector
            .notes
            .push(format!("by line {line}, edges lead from column {source} to {target}"));
    }
    let width = header.as_ref().map_or_else(|| usual_width(rows).max(2), Row::len);
    let spelling = Spelling::of(ends.iter().flat_map(|it| cells(rows, *it)), options.ids);
    let weight = match &options.weight_column {
        _ if !collector.needs_weights() => None,
        Some(column) => Some(columns::find(column, names.as_ref(), "--weight-column")?),
        None if declared.weight_column.is_some() => declared.weight_column,
        None => match names.as_ref().filter(|it| header.is_some() || it.len() >= width) {
            Some(names) => columns::weight(names, ends, rows, &mut collector.notes)?,
            None => unnamed::weight(rows, ends, declared)?,
        },
    };
    let is_sure = options.has_header.is_some() || options.skip_lines.is_some();
    if names.is_none() && !is_sure && !declared.is_edge_list && ends == [0, 1] {
        // Most lists start with `0 1`, and pandas seldom uses spaces.
        let is_usual = |row: &&Row| dialect.is_blanks() && header::has_numbers_for_names(row, 0);
        collector.doubted = rows.first().filter(|row| !is_usual(row)).cloned();
    }
    Ok(Layout {
        dialect,
        comments: sample.comments(spelling, if rows.is_empty() { 0 } else { width }),
        start: rows.first().map_or(0, |row| row.line),
        ends,
        weight,
        direction: header.as_ref().and_then(|it| direction(it, rows, ends, options)),
        spelling,
        notation: Notation::of(weight.iter().flat_map(|it| cells(rows, *it)), dialect, options),
        width,
        len: rows.first().map_or(0, Row::len),
        fit: fit(header.is_some(), rows, declared, options),
        header,
    })
}

/// Whether the first row may be a header, though a comment has named the columns.
fn has_words_on_top(sample: &Sample) -> bool {
    sample.rows.first().is_some_and(|row| columns::pairs(row).iter().any(|it| it.is_sure()))
}

/// Takes titles and the header out of both `lines` and `sample`.
fn take_top(
    lines: &mut Lines,
    sample: &mut Sample,
    collector: &mut Collector,
) -> Result<Option<Row>> {
    let top = header::find(sample, collector.options)?;
    let Some(first) = sample.rows.get(top.titles) else { return Ok(None) };
    if top.titles > 0 {
        collector.notes.push(format!("what is above line {} is taken for a title", first.line));
    }
    if top.titles > 0 || top.has_header {
        lines.skip_to(first.line)?;
    }
    sample.rows.drain(..top.titles);
    if !top.has_header {
        return Ok(None);
    }
    lines.take(sample.dialect, &mut Row::default())?;
    let header = sample.rows.remove(0);
    sample.rows.retain(|row| !row.iter().eq(header.iter()));
    header::check(&header, &sample.rows, collector.options)?;
    Ok(Some(header))
}

/// R's `write.table` numbers the rows, and gives that column no name.
fn has_row_names(header: &Row, rows: &[Row], options: &Options) -> bool {
    if options.has_row_names {
        return rows.first().is_some_and(|row| row.len() > header.len());
    }
    let is_longer = !rows.is_empty() && rows.iter().all(|row| row.len() == header.len() + 1);
    let is_set_apart = |row: &Row| {
        is_whole(row.get(0))
            && (row.is_quoted(0) || !(is_number(row.get(1)) || is_number(row.get(2))))
    };
    is_longer
        && usual_width(rows) > header.len()
        && (rows.iter().all(is_set_apart) || unnamed::are_counted(rows))
}

/// The comment above the first edge, if it names the columns as SNAP's and NumPy's do.
fn commented_header(
    lines: &mut Lines,
    sample: &Sample,
    declared: &mut Declared,
    options: &Options,
) -> Result<Option<Row>> {
    let width = usual_width(&sample.rows);
    let names = |text: &[u8], line| {
        // As in `Format: source target`.
        let text = memchr::memmem::find(text, b": ").map_or(text, |at| &text[at + 2..]);
        [sample.dialect.separator].iter().chain(&SEPARATORS).find_map(|&separator| {
            let row = Row::of(text, line, Dialect { separator, ..sample.dialect })?;
            let (ends, is_sure) = header::names_ends(&row, options)?;
            let lines_up = row.len() == width || (row.len() == 2 && ends[0] + ends[1] == 1);
            (is_sure && lines_up).then_some(row)
        })
    };
    let is_numeric = Spelling::of(cells(&sample.rows, 0), options.ids).is_numeric();
    let start = sample.rows.first().map_or(0, |row| row.line);
    while let number = lines.number()
        && number < start
        && let Some(line) = lines.peek()?
    {
        match Remark::of(line) {
            Remark::No => {}
            Remark::Perhaps if !is_numeric && names(Remark::text(line), number).is_none() => break,
            _ => _ = declared.comment(line, number),
        }
        lines.skip()?;
    }
    let comment = declared.last_comment.as_ref().filter(|_| options.has_header != Some(false));
    Ok(comment.and_then(|(line, text)| names(text, *line)))
}

fn ends(
    header: Option<&Row>,
    sample: &Sample,
    declared: &mut Declared,
    collector: &mut Collector,
) -> Result<[usize; 2]> {
    let (options, rows) = (collector.options, &sample.rows[..]);
    let find = |column: &Option<Column>, flag| {
        column.as_ref().map(|column| columns::find(column, header, flag)).transpose()
    };
    let source = find(&options.source_column, "--source-column")?;
    let target = find(&options.target_column, "--target-column")?;
    let ends = match (header, source, target) {
        (_, Some(source), Some(target)) => [source, target],
        (Some(header), ..) => {
            let words = |column| !most(rows, column, is_number);
            let names: Vec<usize> = (0..header.len().min(256)).filter(|it| words(*it)).collect();
            let are_ends = matches!(names[..], [one, other] if shared(rows, one, other) > 0);
            let is_measure =
                |column| !words(column) && (are_ends || cells(rows, column).any(is_fraction));
            let ends = columns::ends(header, [source, target], is_measure)?;
            if !columns::pairs(header).iter().any(|it| it.is_sure()) {
                let ([source, target], line) = (ends.map(|it| quote(header.get(it))), header.line);
                let note = format!(
                    "line {line} is taken for a header: edges lead from {source} to {target}"
                );
                collector.notes.push(note);
            }
            ends
        }
        (None, Some(source), None) => [source, usize::from(source == 0)],
        (None, None, Some(target)) => [usize::from(target == 0), target],
        (None, None, None) if options.has_row_names => [1, 2],
        (None, None, None) if declared.is_edge_list => [0, 1],
        (None, None, None) => unnamed::ends(sample, declared, options)?,
    };
    if ends[0] == ends[1] {
        let cause = format!("column {} cannot be both the source and the target", ends[0] + 1);
        return Err(Error::broken(cause).settled_by("correct --source-column or --target-column"));
    }
    Ok(ends)
}

fn direction(header: &Row, rows: &[Row], ends: [usize; 2], options: &Options) -> Option<usize> {
    let says_so = |column: &usize| {
        let is_telling = |cell: &[u8]| match &*columns::plain(header.get(*column)) {
            "directed" | "isdirected" => true,
            // There, `true` could mean anything.
            "type" | "edgetype" | "direction" => cell.to_ascii_lowercase().ends_with(b"directed"),
            _ => false,
        };
        let mut cells = cells(rows, *column).filter(|it| edges::is_mutual(it).is_some());
        !ends.contains(column) && cells.any(is_telling)
    };
    (0..header.len()).find(says_so).filter(|_| options.is_directed.is_none())
}

fn fit(has_header: bool, rows: &[Row], declared: &Declared, options: &Options) -> Fit {
    let mut thirds = cells(rows, 2).filter(|it| !it.is_empty());
    match (options.format, has_header) {
        (Some(_), _) => Fit::Any,
        (_, true) => Fit::Header,
        _ if declared.is_konect => Fit::Any,
        _ if usual_width(rows) <= 3 && thirds.all(is_fraction) => Fit::Weighted,
        _ => Fit::Exact,
    }
}
