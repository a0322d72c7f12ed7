//! Matrix Market files. The entry in row `i` and column `j` is an edge from `i` to `j`.

use super::collector::Collector;
use super::declared::{Count, Declared};
use super::edges;
use super::error::{Error, Result, quote};
use super::graphalytics::has_extension;
use super::layout::{Fit, Layout};
use super::lines::{Comments, Lines};
use super::options::{Format, IdKind, Options};
use super::row::{Dialect, Row};
use super::spelling::Spelling;
use super::weight::{self, Notation};

struct Banner {
    is_array: bool,
    /// How many numbers make a value, unless there is no banner.
    parts: Option<usize>,
    symmetry: Symmetry,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

pub(super) fn is_meant(lines: &mut Lines, declared: &Declared, options: &Options) -> Result<bool> {
    Ok(match options.format {
        Some(format) => format == Format::MatrixMarket,
        None if declared.banner.is_some() => true,
        None => has_extension(&lines.name, "mtx") && !declared.is_konect && lines.peek()?.is_some(),
    })
}

pub(super) fn read(
    lines: &mut Lines,
    declared: &mut Declared,
    collector: &mut Collector,
) -> Result<()> {
    let banner = match &declared.banner {
        Some((line, words)) => {
            Banner::parse(words, collector.needs_weights()).map_err(|error| error.at(*line))?
        }
        None => {
            collector
                .notes
                .push("the matrix has no banner, so it is taken not to be symmetric".into());
            Banner { is_array: false, parts: None, symmetry: Symmetry::General }
        }
    };
    let (sides, entries) = size(lines, declared, &banner)?;
    let [rows, columns] = sides.each_ref().map(|it| it.value);
    let is_general = banner.symmetry == Symmetry::General;
    if rows != columns && !(is_general && collector.options.is_bipartite) {
        let cause =
            format!("the matrix has {rows} rows and {columns} columns, so it is not square");
        let remedy = match is_general {
            true => "pass --bipartite to make them two sets of vertices",
            false => "a symmetric one must be",
        };
        return Err(Error::ambiguous(cause, remedy).at_any(sides[0].line));
    }
    if !is_general && collector.options.is_bipartite {
        return Err(Error::broken("--bipartite cannot be used with a symmetric matrix"));
    }
    if banner.is_array || !collector.options.ignores_counts {
        sides.iter().try_for_each(|it| it.as_vertices().map(drop))?;
    }
    declared.is_directed = Some(is_general);
    (declared.edges, declared.last_ids) = (entries, Some(sides.clone()));
    (declared.is_edge_list, declared.counts_loosely, declared.vertices) = (true, false, None);
    if banner.is_array {
        collector.last_ids = Some(sides);
        return read_array(lines, &banner, [rows, columns], collector);
    }
    let first = lines.peek()?.and_then(|line| Row::of(line, 0, Dialect::WORDS));
    let len = first.map_or(0, |row| row.len());
    let parts = banner.parts.unwrap_or(usize::from(len > 2));
    let layout = Layout {
        dialect: Dialect::WORDS,
        comments: Comments::Skipped,
        header: None,
        start: lines.number(),
        ends: [0, 1],
        weight: (parts > 0 && collector.needs_weights()).then_some(2),
        direction: None,
        spelling: Spelling::Given(IdKind::Numbers),
        notation: Notation::POINT,
        width: 2 + parts,
        len,
        fit: Fit::Format,
    };
    edges::read(lines, layout, declared, collector)
}

impl Banner {
    fn parse(words: &[String], needs_weights: bool) -> Result<Self> {
        let word = |at: usize| words.get(at).map_or("", String::as_str);
        let unknown = |at, known| {
            Error::broken(format!("the banner has {} for {known}", quote(word(at).as_bytes())))
        };
        let is_array = match (word(0), word(1)) {
            ("matrix", "coordinate") => false,
            ("matrix", "array") => true,
            ("matrix", _) => return Err(unknown(1, "coordinate or array")),
            _ => return Err(unknown(0, "matrix")),
        };
        let parts = match word(2) {
            "pattern" if !is_array => 0,
            "real" | "double" | "integer" | "unsigned-integer" => 1,
            "complex" if needs_weights => return Err(weight::missing("the values are complex")),
            "complex" => 2,
            _ => return Err(unknown(2, "real, integer, complex or, with coordinates, pattern")),
        };
        let symmetry = match word(3) {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" if needs_weights => {
                return Err(weight::missing("half of a skew-symmetric matrix is negative"));
            }
            "skew-symmetric" => Symmetry::Skew,
            _ => return Err(unknown(3, "general, symmetric, skew-symmetric or hermitian")),
        };
        Ok(Self { is_array, parts: Some(parts), symmetry })
    }
}

/// The numbers of rows and columns, and of entries if they have coordinates.
fn size(
    lines: &mut Lines,
    declared: &Declared,
    banner: &Banner,
) -> Result<([Count; 2], Option<Count>)> {
    let parse = |row: &Row| {
        let count = |field| Count::parse(str::from_utf8(field).ok()?, row.line);
        match (&row.iter().map(count).collect::<Option<Vec<_>>>()?[..], banner.is_array) {
            ([rows, columns], true) => Some(([rows.clone(), columns.clone()], None)),
            ([rows, columns, all], false) => {
                Some(([rows.clone(), columns.clone()], Some(all.clone())))
            }
            _ => None,
        }
    };
    let words = |text: &[u8], line| Row::of(text, line, Dialect::WORDS);
    // Some of Network Repository's files have it in a comment.
    if lines.peek()?.and_then(|line| words(line, 0)).is_some_and(|row| row.len() == 2)
        && !banner.is_array
        && let Some((line, text)) = &declared.last_comment
        && let Some(size) = words(text, *line).as_ref().and_then(parse)
    {
        return Ok(size);
    }
    let mut row = Row::default();
    if !lines.next(Dialect::WORDS, Comments::Skipped, &mut row)? {
        let error = Error::broken("the file ends before the size of the matrix");
        return Err(error.at(lines.number().max(2) - 1));
    }
    parse(&row).ok_or_else(|| {
        let what = if banner.is_array { "rows and columns" } else { "rows, columns and entries" };
        let error = Error::broken(format!("this should be the matrix's numbers of {what}"));
        error.settled_by("pass --format edges if it is an edge").at(row.line)
    })
}

/// Values come column by column, and only the lower triangle of a symmetric matrix.
fn read_array(
    lines: &mut Lines,
    banner: &Banner,
    [rows, columns]: [u64; 2],
    collector: &mut Collector,
) -> Result<()> {
    let (mut row, mut notation) = (Row::default(), Notation::POINT);
    let top = |column: u64| match banner.symmetry {
        Symmetry::General => 1,
        Symmetry::Symmetric => column,
        Symmetry::Skew => column + 1,
    };
    let columns = (1..=columns).take_while(|column| top(*column) <= rows);
    for (source, target) in columns.flat_map(|j| (top(j)..=rows).map(move |i| (i, j))) {
        if !lines.next(Dialect::WORDS, Comments::Skipped, &mut row)? {
            let cause = format!("the file ends before row {source} of column {target}");
            return Err(Error::broken(cause).at(lines.number() - 1));
        }
        let line = row.line;
        if Some(row.len()) != banner.parts {
            return Err(Error::broken("an array has one value on each line").at(line));
        }
        let mut is_edge = false;
        for part in row.iter() {
            is_edge |= notation.number(part).map_err(|error| error.at(line))? != 0.0;
        }
        if is_edge {
            let weight = collector.needs_weights().then(|| notation.weight(row.get(0)));
            let keys =
                [collector.key(source.into(), 0, line)?, collector.key(target.into(), 1, line)?];
            collector.edge(keys, weight.transpose().map_err(|error| error.at(line))?)?;
        }
    }
    if lines.next(Dialect::WORDS, Comments::Skipped, &mut row)? {
        return Err(Error::broken("the array has more values than its size").at(row.line));
    }
    Ok(())
}
