//! Tells what the columns hold where no header names them.

use super::builder::EdgeList;
use super::declared::Declared;
use super::error::{Error, Result, quote};
use super::header::has_numbers_for_names;
use super::ids::{Id, plain_number};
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
    if let [third, ..] = *rest {
        let is_all = |arrows: &[&[u8]]| cells(rows, second).all(|it| arrows.contains(&it));
        if is_all(&[b"--", b"<->"]) {
            declared.is_directed = Some(false);
        }
        if is_all(&[b"--", b"<->", b"->", b"=>", b"-->", "→".as_bytes()]) {
            return Ok([first, third]);
        }
        if first == 0 && is_index(sample, [second, third])? {
            return Ok([second, third]);
        }
        let is_linked = shared(rows, first, third) > 0 || !has_words(rows, first);
        let is_relation = has_words(rows, second) && shared(rows, first, second) == 0;
        if is_relation && is_linked && are_alike(rows, [first, third]) {
            let cause = "the second column may be a kind of edge, or its target";
            return Err(doubt(rows, cause, [first, third]));
        }
    }
    let is_measure = |[column, other]: [usize; 2]| match has_words(rows, other) {
        true => !has_words(rows, column) && cells(rows, column).any(is_fraction),
        false => most(rows, column, is_fraction) && !most(rows, other, is_fraction),
    };
    match [[first, second], [second, first]].into_iter().find(|it| is_measure(*it)) {
        Some([column, other]) if options.ids != Some(IdKind::Names) => {
            let cause = format!("column {} holds fractions, which are hardly ids", column + 1);
            Err(doubt(rows, &cause, rest.first().map_or([first, second], |it| [other, *it])))
        }
        _ => Ok([first, second]),
    }
}

fn doubt(rows: &[Row], cause: &str, ends: [usize; 2]) -> Error {
    let [source, target] = ends.map(|column| column + 1);
    let remedy = format!("pass --source-column and --target-column, such as {source} and {target}");
    Error::ambiguous(cause, remedy).at(rows[0].line)
}

fn has_words(rows: &[Row], column: usize) -> bool {
    !most(rows, column, is_number)
}

/// Whether two columns could hold the same kind of ids.
fn are_alike(rows: &[Row], [one, other]: [usize; 2]) -> bool {
    has_words(rows, one) == has_words(rows, other) && most(rows, other, |it| !is_fraction(it))
}

/// Whether the first column numbers the rows, and `ends` follow it.
fn is_index(sample: &Sample, ends: [usize; 2]) -> Result<bool> {
    let rows = &sample.rows[..];
    if !are_counted(rows) || !are_alike(rows, ends) {
        return Ok(false);
    }
    let (are_names, are_linked) = (has_words(rows, ends[0]), shared(rows, ends[0], ends[1]) > 0);
    if (are_names && are_linked) || rows.iter().all(|it| it.is_quoted(0) && !it.is_quoted(1)) {
        return Ok(true);
    }
    // A few edges may count up by chance. pandas starts at 0, and seldom uses spaces.
    let is_like_pandas = rows[0].get(0) == b"0" && !sample.dialect.is_blanks();
    let is_long = rows.len() >= if is_like_pandas { 5 } else { 50 };
    if are_names || (is_long && values(rows, ends[1]).len() > 1) {
        let cause = "the first column may hold sources, or number the rows";
        return Err(doubt(rows, cause, [0, ends[0]]).or_by("--row-names"));
    }
    Ok(false)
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
    let (source, target, others) = (row.get(0), row.get(1), rest.as_flattened());
    let count = if source == target && row.width() == 3 { row.get(2) } else { target };
    let is_count = rest.len() >= 3 && plain_number(count) == Some(rest.len() as u64);
    if is_count && is_whole(source) && others.iter().all(|end| *end <= first[0]) {
        let cause = "this row may be an edge, or count the vertices and edges";
        return Err(Error::ambiguous(
            cause,
            format!("pass --skip-lines {} or --no-header", row.line),
        ));
    }
    let is_word = |it: &[u8]| it.len() > 1 && !it.iter().any(u8::is_ascii_digit);
    let are_words = is_word(source) && is_word(target) && !row.iter().any(is_number);
    let is_numbered = has_numbers_for_names(row, 0);
    let is_apart = |end| !others.contains(&first[end]);
    if !(are_words || is_numbered) || rest.is_empty() || !is_apart(0) {
        return Ok(());
    }
    // Small or scattered graphs often start with an edge that touches no other.
    let is_odd = match is_numbered {
        true => rest.len() > 1 && graph.ids.find(2).is_none(),
        false => is_oddly_cased(graph, first) || 10 * lone_edges(graph) <= graph.edges.len(),
    };
    if is_odd && is_apart(1) {
        let cause = format!(
            "{} and {} are in no other row, so this may be a header or an edge",
            quote(source),
            quote(target)
        );
        return Err(Error::ambiguous(cause, "pass --header or --no-header"));
    }
    if (is_numbered && rest.len() >= 10) || (are_words && is_apart(1)) {
        let line = row.line;
        graph
            .notes
            .push(format!("line {line} is read as an edge; pass --header if it names the columns"));
    }
    Ok(())
}

/// Whether these two ids alone start with a capital, or alone do not.
fn is_oddly_cased(graph: &EdgeList, ends: [u32; 2]) -> bool {
    let is_lower = |id| matches!(id, Id::Name([b'a'..=b'z', ..]));
    let case = is_lower(graph.ids.get(ends[0]));
    graph.ids.iter().zip(0..).all(|(id, vertex)| (is_lower(id) == case) == ends.contains(&vertex))
}

/// How many edges touch no other.
fn lone_edges(graph: &EdgeList) -> usize {
    let mut degrees = vec![0u8; graph.ids.len()];
    for end in graph.edges.as_flattened() {
        degrees[*end as usize] = degrees[*end as usize].saturating_add(1);
    }
    graph.edges.iter().filter(|edge| edge.iter().all(|end| degrees[*end as usize] == 1)).count()
}
