//! The first rows of a table, and the separator that they show.

use std::collections::HashSet;

use super::error::{Error, Result};
use super::header;
use super::lines::{Comments, Head, first_line, marks_len};
use super::options::Options;
use super::row::{BLANKS, Dialect, Remark, Row};
use super::spelling::{Spelling, is_whole};
use super::weight::is_number;

const ROWS: usize = 500;

/// In the order in which they are preferred.
pub(super) const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', BLANKS];

pub(super) struct Sample {
    pub dialect: Dialect,
    /// Those that are neither blank nor comments.
    pub rows: Vec<Row>,
    /// Whether a line such as `#rust,#go` is a comment, if that is known.
    has_comments: Option<bool>,
    /// Whether the file has no other rows.
    pub is_all: bool,
}

impl Sample {
    pub fn new(head: &Head, separator: u8, options: &Options) -> Self {
        let dialect = Dialect { separator, has_quotes: !options.ignores_quotes };
        let (mut text, mut number, mut rows) = (&head.text[..], head.line, vec![]);
        while rows.len() < ROWS
            && let Some(line) = first_line(text)
        {
            let (start, mut row) = (marks_len(line), Row::default());
            let remark = Remark::of(&line[start..]);
            let within = if remark == Remark::No { text } else { line };
            let taken = row.split(&within[start..], number, dialect);
            // The quote may close beyond the head.
            if matches!(taken, Ok(None)) && remark == Remark::No && !head.is_all && !rows.is_empty()
            {
                break;
            }
            let taken = taken.ok().flatten();
            if taken.is_some() && remark != Remark::Surely && !row.is_blank() {
                rows.push((row, remark));
            }
            let (bytes, lines) = taken.unwrap_or((line.len() - start, 1));
            (text, number) = (&text[start + bytes..], number + lines);
        }
        let is_hashtag =
            |field: &[u8]| matches!(field, [b'#', ..]) && Remark::of(field) == Remark::Perhaps;
        let has_hashtags = rows.iter().any(|(row, _)| is_hashtag(row.get(1)));
        let has_comments = options.has_comments.or(has_hashtags.then_some(false));
        if has_comments != Some(false) {
            rows.retain(|(_, remark)| *remark == Remark::No);
        }
        let rows = rows.into_iter().map(|it| it.0).collect();
        Self { dialect, rows, has_comments, is_all: head.is_all && text.is_empty() }
    }

    /// Among numbers a comment is plain to see, and among names it is not.
    pub fn comments(&self, spelling: Spelling, width: usize) -> Comments {
        match self.has_comments {
            Some(false) => Comments::Rows,
            None if !spelling.is_numeric() => Comments::Doubted(width),
            _ => Comments::Skipped,
        }
    }

    /// Splits a table of edges by the separator that makes the most sense of it.
    pub fn of_edges(head: &Head, separator: Option<u8>, options: &Options) -> Result<Self> {
        if let Some(separator) = separator {
            return Ok(Self::new(head, separator, options));
        }
        let mut all = Vec::from(SEPARATORS.map(|it| Self::new(head, it, options)));
        let named = all.iter().position(|it| header::named(it, options).is_some());
        let chosen = match named.or_else(|| by_numbers(&all)) {
            Some(chosen) => chosen,
            None => by_names(&all)?,
        };
        Ok(all.swap_remove(chosen))
    }

    /// Whether most rows have several fields. Titles do not count, since they are at the top.
    pub fn is_split(&self) -> bool {
        let most = |rows: &[Row]| 2 * rows.iter().filter(|it| it.len() >= 2).count() > rows.len();
        most(&self.rows) || most(&self.rows[self.rows.len() / 2..])
    }

    pub fn is_even(&self) -> bool {
        self.rows.windows(2).all(|pair| pair[0].len() == pair[1].len())
    }

    /// Whether a third column holds numbers, as weights are.
    fn is_weighted(&self) -> bool {
        self.rows[self.rows.len() / 2..]
            .iter()
            .all(|row| row.len() == 3 && (is_number(row.get(2)) || row.get(2).starts_with(b"{")))
    }
}

const WORDS: usize = SEPARATORS.len() - 1;

/// The sample in which most rows start with two whole numbers.
fn by_numbers(all: &[Sample]) -> Option<usize> {
    let is_pair = |row: &&Row| is_whole(row.get(0)) && is_whole(row.get(1));
    let counts: Vec<_> = all.iter().map(|it| it.rows.iter().filter(is_pair).count()).collect();
    let best = (0..all.len()).rev().max_by_key(|it| counts[*it])?;
    // With two columns no cell can be empty, so later lines may as well have spaces for tabs.
    let are_pairs = counts[WORDS] == counts[best] && usual_width(&all[WORDS].rows) == 2;
    let has_gaps = all[0].rows.iter().any(|row| row.filled() < row.width());
    // A row with an empty cell is no reason to shift the cells after it.
    let keeps_tabs = best == WORDS && has_gaps && 2 * counts[0] > counts[WORDS];
    let best = match best {
        0 if are_pairs && !has_gaps => WORDS,
        _ if keeps_tabs && usual_width(&all[0].rows) > 2 => 0,
        _ => best,
    };
    (counts[best] > 0 && 2 * counts[best] >= all[best].rows.len()).then_some(best)
}

/// The sample in which the second column has the most names of the first.
fn by_names(all: &[Sample]) -> Result<usize> {
    let merit = |it: usize| {
        let sample = &all[it];
        (shared(&sample.rows, 0, 1), sample.is_weighted(), sample.is_even())
    };
    let mut split: Vec<usize> = (0..WORDS).filter(|it| all[*it].is_split()).collect();
    split.sort_by_key(|it| std::cmp::Reverse(merit(*it)));
    let Some(&best) = split.first() else { return Ok(WORDS) };
    // Names have spaces more often than commas, so blanks must show more, as `a b 0,5` does.
    let words = &all[WORDS];
    let holds_it = |is_quoted| {
        let holds = |row: &Row, at| {
            row.is_quoted(at) == is_quoted && row.get(at).contains(&SEPARATORS[best])
        };
        words.rows.iter().any(|row| holds(row, 0) || holds(row, 1))
    };
    let is_better =
        merit(WORDS) > merit(best) && (words.is_weighted() || most(&all[best].rows, 1, is_number));
    if words.is_split() && words.is_even() && !holds_it(false) && (is_better || holds_it(true)) {
        return Ok(WORDS);
    }
    match split.get(1) {
        Some(&next) if best != 0 && merit(next) == merit(best) => {
            let [one, other] = [best, next].map(|it| char::from(SEPARATORS[it]));
            let cause = format!("either `{one}` or `{other}` may separate the fields");
            Err(Error::ambiguous(cause, "pass --separator").at(all[best].rows[0].line))
        }
        _ => Ok(best),
    }
}

pub(super) fn cells(rows: &[Row], column: usize) -> impl Iterator<Item = &[u8]> {
    rows.iter().map(move |row| row.get(column))
}

/// Whether over half of the cells that are not empty are of a kind.
pub(super) fn most(rows: &[Row], column: usize, is: impl Fn(&[u8]) -> bool) -> bool {
    let filled = || cells(rows, column).filter(|it| !it.is_empty());
    2 * filled().filter(|it| is(it)).count() > filled().count()
}

/// The values in a column.
pub(super) fn values(rows: &[Row], column: usize) -> HashSet<&[u8]> {
    cells(rows, column).filter(|it| !it.is_empty()).collect()
}

/// How many values two columns have in common.
pub(super) fn shared(rows: &[Row], one: usize, other: usize) -> usize {
    values(rows, one).intersection(&values(rows, other)).count()
}

/// The commonest width, or the greater of two that are as common.
pub(super) fn usual_width(rows: &[Row]) -> usize {
    let mut widths: Vec<usize> = rows.iter().map(Row::width).collect();
    widths.sort_unstable();
    widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}
