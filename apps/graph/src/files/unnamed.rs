//! Tells what the columns hold where no header names them.

use super::builder::EdgeList;
use super::declared::Declared;
use super::error::{Error, Result, quote};
use super::ids::plain_number;
use super::options::{IdKind, Options};
use super::row::Row;
use super::sample::{Sample, cells, most, shared, usual_width, values};
use super::spelling::{is_fraction, is_whole};
use super::weight::is_number;

/// The first two columns, unless the rows speak against that.
pub(super) fn ends(
    sample: &Sample,
    declared: &mut Declared,
    options: &Options,
) -> Result<[usize; 2]> {
    let rows = &sample.rows[..];
    // A table may start in a spreadsheet's second column, or behind Markdown's bar.
    let is_used = |column: &usize| cells(rows, *column).any(|it| !it.is_empty());
    let used: Vec<usize> = (0..usual_width(rows).min(256)).filter(is_used).collect();
    let [first, second, ref rest @ ..] = used[..] else { return Ok([0, 1]) };
    let doubt = |cause: &str, [source, target]: [usize; 2]| {
        let remedy = format!(
            "pass --source-column and --target-column, such as {} and {}",
            source + 1,
            target + 1
        );
        Err(Error::ambiguous(cause, remedy).at(rows[0].line))
    };
    let is_words = |column| !most(rows, column, is_number);
    if let [third, ..] = *rest {
        let is_all = |arrows: &[&[u8]]| cells(rows, second).all(|it| arrows.contains(&it));
        if is_all(&[b"->", b"=>", b"-->", "→".as_bytes()]) {
            return Ok([first, third]);
        }
        if is_all(&[b"--", b"<->"]) {
            declared.is_directed = Some(false);
            return Ok([first, third]);
        }
        let are_alike =
            is_words(second) == is_words(third) && most(rows, third, |it| !is_fraction(it));
        let is_set_apart = rows.iter().all(|it| it.is_quoted(0) && !it.is_quoted(1));
        if are_counted(rows) && are_alike {
            if is_words(second) && shared(rows, second, third) > 0 || is_set_apart {
                return Ok([second, third]);
            }
            let is_long = rows.len() >= if sample.dialect.is_blanks() { 100 } else { 5 };
            if is_words(second) || (is_long && shared(rows, second, third) > 1) {
                return doubt("the first column may number the rows", [second, third]);
            }
        }
        let is_linked = shared(rows, first, third) > 0 || !is_words(first);
        let is_relation = is_words(second) && shared(rows, first, second) == 0;
        if is_relation
            && is_linked
            && is_words(first) == is_words(third)
            && most(rows, third, |it| !is_fraction(it))
        {
            return doubt("the second column may be a kind of edge, or its target", [first, third]);
        }
    }
    let [one, other] = [first, second].map(|column| most(rows, column, is_fraction));
    if one != other && options.ids != Some(IdKind::Names) {
        let column = if one { first } else { second };
        let others: Vec<usize> = used.iter().copied().filter(|it| *it != column).collect();
        let cause = format!("column {} holds fractions, which are hardly ids", column + 1);
        return doubt(&cause, *others.first_chunk().unwrap_or(&[first, second]));
    }
    Ok([first, second])
}

/// Whether the first column counts the rows, as an index does, and not the steps of a path.
pub(super) fn are_counted(rows: &[Row]) -> bool {
    let numbers = || cells(rows, 0).map(plain_number);
    let counts = [0, 1].iter().any(|start| numbers().zip(*start..).all(|(it, n)| it == Some(n)));
    let is_path = rows.windows(2).all(|pair| pair[0].get(1) == pair[1].get(0));
    counts && !is_path
}

/// The column after the ends, if there is one.
pub(super) fn weight(rows: &[Row], ends: [usize; 2], declared: &Declared) -> Result<Option<usize>> {
    let width = rows.iter().map(Row::width).max().unwrap_or(0);
    let after = ends[0].max(ends[1]).saturating_add(1);
    let doubt = |cause: String| {
        let remedy = "pass --weight-column, or --unit-weights to let every edge weigh 1";
        Err(Error::ambiguous(cause, remedy).at(rows[0].line))
    };
    if after >= width {
        let is_spare = |it: &usize| !ends.contains(it) && most(rows, *it, is_number);
        return match (0..width.min(256)).find(is_spare).filter(|it| *it > 0 || !are_counted(rows)) {
            Some(column) => doubt(format!("column {} may be the weight", column + 1)),
            None => Ok(None),
        };
    }
    // From 1995 to 2033, in seconds or milliseconds.
    let is_time = |it: &[u8]| {
        let seconds = plain_number(it).map(|it| if it >> 32 > 0 { it / 1000 } else { it });
        seconds.is_some_and(|it| (800_000_000..2_000_000_000).contains(&it))
    };
    if !declared.is_edge_list && values(rows, after).len() > 1 && cells(rows, after).all(is_time) {
        return doubt(format!("column {} looks like Unix times rather than weights", after + 1));
    }
    Ok(Some(after))
}

/// Once the whole file is known, refuses a first edge that is as likely a header.
pub(super) fn check_first_row(graph: &mut EdgeList, row: &Row) -> Result<()> {
    let Some((&first, rest)) = graph.edges.split_first() else { return Ok(()) };
    let (source, target) = (row.get(0), row.get(1));
    if is_whole(source) && is_whole(target) {
        let count = if source == target && row.width() == 3 { row.get(2) } else { target };
        let is_count = rest.len() >= 3 && plain_number(count) == Some(rest.len() as u64);
        if is_count && rest.as_flattened().iter().all(|end| *end <= first[0]) {
            let cause = "this row may be an edge, or count the vertices and edges";
            let remedy = format!("pass --skip-lines {} or --no-header", row.line);
            return Err(Error::ambiguous(cause, remedy));
        }
        return Ok(());
    }
    let is_word = |it: &[u8]| it.len() > 1 && !it.iter().any(u8::is_ascii_digit);
    let is_apart = || !rest.as_flattened().iter().any(|end| first.contains(end));
    if row.iter().any(is_number) || !is_word(source) || !is_word(target) || !is_apart() {
        return Ok(());
    }
    let mut degrees = vec![0u8; graph.ids.len()];
    for end in rest.as_flattened() {
        degrees[*end as usize] = degrees[*end as usize].saturating_add(1);
    }
    let what = format!("{} and {} are in no other row", quote(source), quote(target));
    if rest.iter().any(|edge| edge.iter().all(|end| degrees[*end as usize] == 1)) {
        let line = row.line;
        graph.notes.push(format!("{what}; pass --header if line {line} names the columns"));
    } else if !rest.is_empty() {
        let cause = format!("{what}, so this may be a header or an edge");
        return Err(Error::ambiguous(cause, "pass --header or --no-header"));
    }
    Ok(())
}
