//! Gives a graph the vertices that its file declares, and checks the declared counts.

use super::builder::EdgeList;
use super::declared::{Count, Declared};
use super::error::{Error, ErrorKind, Result};
use super::ids::{Id, Ids, Table, Texts};
use super::{keys, sort};

pub(super) fn check_edges(graph: &EdgeList, declared: &Declared, rows: u64) -> Result<()> {
    let Some(count) = &declared.edges else { return Ok(()) };
    let distinct = graph.edges.len() as u64;
    let is_close = count.value == distinct
        || (declared.is_directed == Some(false) && [rows / 2, rows * 2].contains(&count.value));
    if count.value == rows || (declared.counts_loosely && is_close) {
        return Ok(());
    }
    Err(count.belied(rows, "edges"))
}

/// Honours a number of vertices that says nothing of their ids.
pub(super) fn honour(graph: &mut EdgeList, count: &Count, is_listed: bool) -> Result<()> {
    let found = graph.ids.len() as u64;
    if found == count.value || (is_listed && found > count.value) {
        return Ok(());
    }
    if is_listed || found > count.value {
        return Err(count.belied(found, "vertices"));
    }
    let first = u64::from(graph.ids.find(0).is_none());
    fill(graph, count, first)?;
    graph.notes.push(format!(
        "{} declares {} vertices and {found} have edges, so the ids are taken to be {first} to {}",
        count.place,
        count.value,
        first + count.value - 1
    ));
    Ok(())
}

/// Makes the vertices the `count` numbers from `first` on. The edges stay in order.
pub(super) fn fill(graph: &mut EdgeList, count: &Count, first: u64) -> Result<()> {
    let range = Ids(Table::Range { first, count: count.as_vertices()? });
    let place = |id| {
        range.find(id).filter(|_| matches!(id, Id::Number(_))).ok_or_else(|| {
            let (Count { value, line, .. }, place, found) = (count, count.here(), graph.ids.len());
            let cause = format!(
                "{place} declares {value} vertices and {found} are named, \
                 but with an id such as {id} the others cannot be told"
            );
            Error::ambiguous(cause, "pass --vertices or --ignore-counts").at_any(*line)
        })
    };
    let places: Vec<u32> = graph.ids.iter().map(place).collect::<Result<_>>()?;
    if places.len() < range.len() {
        sort::map(&mut graph.edges, |edge| edge.map(|end| places[end as usize]));
    }
    graph.ids = range;
    Ok(())
}

/// Makes sources and targets two sets of vertices, `L1`... and `R1`...
pub(super) fn part_sides(
    graph: &mut EdgeList,
    last_ids: Option<[Count; 2]>,
    is_listed: bool,
) -> Result<()> {
    if is_listed {
        return Err(Error::broken(
            "--vertices cannot say which side of a bipartite graph is meant",
        ));
    }
    let (mut names, mut places) = (Texts::default(), [vec![], vec![]]);
    for (side, letter) in [b'L', b'R'].into_iter().enumerate() {
        let start = names.len();
        let mut add = |id: Id| {
            match id {
                Id::Number(number) => names.push(format!("{}{number}", letter as char).as_bytes()),
                Id::Name(name) => names.push(&[&[letter], name].concat()),
            }
            names.len() - 1
        };
        places[side] = if let Some(last) = last_ids.as_ref().map(|it| &it[side]) {
            refuse_hollow(last, graph.edges.len())?;
            (1..=last.value).for_each(|id| _ = add(id.into()));
            let place = |id| if let Id::Number(id) = id { start + id as usize - 1 } else { 0 };
            graph.ids.iter().map(place).collect()
        } else {
            let mut are_used = vec![false; graph.ids.len()];
            graph.edges.iter().for_each(|edge| are_used[edge[side] as usize] = true);
            graph.ids.iter().zip(are_used).map(|(id, is)| if is { add(id) } else { 0 }).collect()
        };
    }
    if names.len() >= u32::MAX as usize {
        return Err(keys::too_many());
    }
    let (sorted, order) = keys::sort(&names);
    sort::map(&mut graph.edges, |edge| [0, 1].map(|side| order[places[side][edge[side] as usize]]));
    graph.ids = Ids(Table::Names(sorted));
    graph.notes.push("the graph is bipartite: sources' ids get an L, and targets' an R".into());
    Ok(())
}

/// Names take memory, so a short file must not call up billions of them.
fn refuse_hollow(count: &Count, edges: usize) -> Result<()> {
    if count.value <= 100_000 + 100 * edges as u64 {
        return Ok(());
    }
    let cause =
        format!("{} declares {} vertices on a side, for {edges} edges", count.here(), count.value);
    let remedy = "pass --ignore-counts to leave out those that have none";
    Err(Error::new(ErrorKind::TooLarge, cause).settled_by(remedy).at_any(count.line))
}
