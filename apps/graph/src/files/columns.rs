//! Tells what a column holds by its name.

use super::error::{Error, Result, quote};
use super::options::Column;
use super::row::Row;
use super::sample::cells;
use super::weight::is_number;

/// Words for the two ends of an edge. An earlier group wins over a later one.
const ENDS: [[&str; 2]; 4] = [
    ["source src from", "target destination dest dst tgt trg to"],
    [
        "source quelle von origen origine origem fuente fonte bron van источник откуда 源 起点",
        "cible ziel nach destino destination destinazione doel naar цель куда 目标 终点",
    ],
    [
        "origin sender citing follower caller",
        "destination dest receiver recipient cited followee followed callee",
    ],
    ["start parent", "end child"],
];
const LETTERS: [[&str; 2]; 3] = [["u", "v"], ["i", "j"], ["row", "col"]];
const SUFFIXES: [[&str; 2]; 2] = [["1", "2"], ["a", "b"]];

const WEIGHTS: [&str; 2] = [
    "weight weights edgeweight gewicht poids peso вес 权重 重み",
    "w wt cost distance dist length value",
];
const TIMES: &str = "time timestamp timeset date datetime year";
const OTHERS: &str = "label type kind count score rating sign key color relation";
const INDEXES: &str = "id index edge edgeid no";
/// Words for a vertex, which are likelier to name a column than a vertex.
const KINDS: &str = "node vertex id name user item person friend actor movie author paper page \
    link gene protein city country airport station word character winner loser manager employee player team account customer product \
    host site term col column var v x";

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|it| it == name)
}

/// Whether a name is like `person`, `node1` or `gene_b`.
pub(super) fn is_generic(name: &[u8]) -> bool {
    let name = plain(name);
    let stems = ["1", "2", "a", "b", "id"].map(|it| name.strip_suffix(it));
    (name.len() > 1 && is_among(KINDS, &name))
        || stems.iter().flatten().any(|it| is_among(KINDS, it))
}

/// A name in lower case, without punctuation, a unit in brackets or a type after a colon.
pub(super) fn plain(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let name = name.trim_start_matches(':').split(['(', '[', ':']).next().unwrap_or_default();
    name.chars().filter(|it| it.is_alphanumeric()).collect()
}

/// Two columns whose names make them an edge's ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pair {
    pub columns: [usize; 2],
    /// Lower is likelier.
    rank: (usize, u8),
}

impl Pair {
    /// Whether the names are too plain to be ids, as `source` is and `node1` is not.
    pub fn is_sure(&self) -> bool {
        self.rank.0 < ENDS.len() && self.rank.1 < 2
    }
}

/// The likeliest pairs in a header.
pub(super) fn pairs(header: &Row) -> Vec<Pair> {
    // Wider than any table of edges, and narrow enough to compare every two names.
    let names: Vec<String> = header.iter().take(256).map(plain).collect();
    let [starts, ends] = [0, 1].map(|side| {
        let of = |(column, name)| roles(name, side).into_iter().map(move |role| (column, role));
        names.iter().map(String::as_str).enumerate().flat_map(of).collect::<Vec<_>>()
    });
    let mut pairs = vec![];
    for &(source, (group, rest)) in &starts {
        let closeness = match rest {
            "" => 0,
            "id" | "node" | "nodeid" | "nid" | "vertex" | "vertexid" => 1,
            _ => 2,
        };
        let fits = ends.iter().filter(|it| it.1 == (group, rest) && it.0 != source);
        pairs.extend(fits.map(|it| Pair { columns: [source, it.0], rank: (group, closeness) }));
    }
    let best = pairs.iter().map(|it| it.rank).min();
    pairs.retain(|it| Some(it.rank) == best);
    pairs.dedup_by_key(|it| it.columns);
    pairs
}

/// Each way in which `name` names one end: the group of its word, and the rest of the name.
fn roles(name: &str, side: usize) -> Vec<(usize, &str)> {
    let mut roles = vec![];
    for (group, words) in ENDS.iter().enumerate() {
        let rests =
            words[side].split(' ').filter_map(|it| name.strip_prefix(it).or(name.strip_suffix(it)));
        let is_of_vertex = |rest: &&str| !is_among(TIMES, rest) && !rest.contains(char::is_numeric);
        roles.extend(rests.filter(is_of_vertex).map(|rest| (group, rest)));
    }
    for (group, letters) in (ENDS.len()..).zip(LETTERS) {
        roles.extend((name == letters[side]).then_some((group, "")));
    }
    for (group, suffixes) in (ENDS.len() + LETTERS.len()..).zip(SUFFIXES) {
        let stem = name.strip_suffix(suffixes[side]);
        let stem = stem.filter(|it| !it.is_empty() && it.chars().all(char::is_alphabetic));
        roles.extend(stem.map(|stem| (group, stem)));
    }
    roles
}

/// Whether pandas or R made the column for the numbers of the rows.
fn is_unnamed(name: &str) -> bool {
    name.is_empty() || name.starts_with("unnamed")
}

/// The position of a column that the caller chose.
pub(super) fn find(column: &Column, header: Option<&Row>, flag: &str) -> Result<usize> {
    let name = match column {
        Column::Number(0) => return Err(Error::broken(format!("{flag} counts columns from 1"))),
        Column::Number(number) => return Ok(number - 1),
        Column::Name(name) => name.as_bytes(),
    };
    let Some(header) = header else {
        let cause = format!("there is no header with a column {}", quote(name));
        return Err(Error::broken(cause).settled_by(format!("give {flag} a number")));
    };
    let exact = positions(header, |it| it == name);
    let alike = || positions(header, |it| !plain(it).is_empty() && plain(it) == plain(name));
    let cause = match (if exact.is_empty() { alike() } else { exact })[..] {
        [column] => return Ok(column),
        [] => format!("there is no column {} among {}", quote(name), list(header)),
        _ => format!("several columns are called {}", quote(name)),
    };
    Err(Error::ambiguous(cause, format!("give {flag} another name or a number")).at(header.line))
}

fn positions(header: &Row, fits: impl Fn(&[u8]) -> bool) -> Vec<usize> {
    (0..header.len()).filter(|column| fits(header.get(*column))).collect()
}

fn list(header: &Row) -> String {
    let names: Vec<String> = header.iter().take(12).map(quote).collect();
    names.join(", ") + if header.len() > names.len() { ", ..." } else { "" }
}

/// The columns of an edge's ends, of which the caller may have chosen one.
pub(super) fn ends(
    header: &Row,
    chosen: [Option<usize>; 2],
    is_measure: impl Fn(usize) -> bool,
) -> Result<[usize; 2]> {
    let fits = |pair: &Pair| (0..2).all(|it| chosen[it].is_none_or(|at| at == pair.columns[it]));
    let pairs: Vec<Pair> = pairs(header).into_iter().filter(fits).collect();
    let ends = match pairs[..] {
        [pair] => Some(pair.columns),
        [] => by_elimination(header, chosen, is_measure),
        _ => None,
    };
    ends.ok_or_else(|| {
        let cause = format!("it is not clear which of {} are an edge's ends", list(header));
        Error::ambiguous(cause, "pass --source-column and --target-column").at(header.line)
    })
}

/// The two columns that are left when those of weights, times and the like are set aside.
fn by_elimination(
    header: &Row,
    chosen: [Option<usize>; 2],
    is_measure: impl Fn(usize) -> bool,
) -> Option<[usize; 2]> {
    let name = |column: usize| plain(header.get(column));
    let mut left = positions(header, |name| {
        let name = plain(name);
        let known = [WEIGHTS[0], WEIGHTS[1], TIMES, OTHERS];
        !is_unnamed(&name) && !known.iter().any(|names| is_among(names, &name))
    });
    left.retain(|column| !chosen.contains(&Some(*column)));
    if left.len() + chosen.iter().flatten().count() > 2 {
        left.retain(|column| !is_among(INDEXES, &name(*column)) && !is_measure(*column));
    }
    let is = |column, side: usize| is_among(ENDS[0][side], &name(column));
    match (chosen, &left[..]) {
        ([Some(source), None], &[target]) | ([None, Some(target)], &[source]) => {
            Some([source, target])
        }
        ([None, None], &[one, other]) if is(one, 1) || is(other, 0) => Some([other, one]),
        ([None, None], &[one, other]) => Some([one, other]),
        // pandas numbers the columns that have no names.
        ([None, None], &[one, other, _]) if name(one) == "0" => Some([one, other]),
        _ => None,
    }
}

/// The column that is called so, or else the only one with numbers that could be.
pub(super) fn weight(
    header: &Row,
    ends: [usize; 2],
    rows: &[Row],
    notes: &mut Vec<String>,
) -> Result<Option<usize>> {
    let name = |column: usize| plain(header.get(column));
    let others = || (0..header.len()).filter(|it| !ends.contains(it));
    let called = |words| others().filter(|it| is_among(words, &name(*it))).collect::<Vec<_>>();
    let numeric = others().filter(|it| {
        let is_index = is_unnamed(&name(*it)) || is_among(INDEXES, &name(*it));
        (!is_index || (*it > 0 && name(*it).is_empty())) && cells(rows, *it).any(is_number)
    });
    let groups = [called(WEIGHTS[0]), called(WEIGHTS[1]), numeric.collect()];
    match groups.iter().enumerate().find(|it| !it.1.is_empty()).map(|it| (it.0, &it.1[..])) {
        None => Ok(None),
        Some((0, &[column])) => Ok(Some(column)),
        Some((_, &[column])) if !is_among(TIMES, &name(column)) => {
            notes.push(format!("the weights are taken from {}", quote(header.get(column))));
            Ok(Some(column))
        }
        Some(_) => {
            let cause = format!("it is not clear which of {} is the weight", list(header));
            let remedy = "pass --weight-column, or --unit-weights to let every edge weigh 1";
            Err(Error::ambiguous(cause, remedy).at(header.line))
        }
    }
}
