//! Sorts edges and merges those that repeat, on every core.

use std::sync::Mutex;
use std::thread;

/// Less than this is not worth a thread.
const LEAST: usize = 1 << 16;

/// Keeps the least weight of each edge.
pub(super) fn merge(edges: &mut Vec<[u32; 2]>, weights: Option<&mut Vec<f64>>) {
    let order = |edge: &[u32; 2]| u64::from(edge[0]) << 32 | u64::from(edge[1]);
    if edges.is_sorted_by(|left, right| order(left) < order(right)) {
        return;
    }
    let Some(weights) = weights else {
        sort(edges, order);
        return edges.dedup();
    };
    let mut both: Vec<_> = edges.drain(..).zip(weights.drain(..)).collect();
    sort(&mut both, |it| order(&it.0));
    for run in both.chunk_by(|left, right| left.0 == right.0) {
        edges.push(run[0].0);
        weights.push(run.iter().map(|it| it.1).fold(f64::INFINITY, f64::min));
    }
}

/// Replaces each edge.
pub(super) fn map(edges: &mut [[u32; 2]], new: impl Fn([u32; 2]) -> [u32; 2] + Sync) {
    divide(edges, cores(), &|_, _| {}, &|part| part.iter_mut().for_each(|it| *it = new(*it)));
}

fn sort<T: Send>(items: &mut [T], key: impl Fn(&T) -> u64 + Sync + Copy) {
    let split = |items: &mut [T], at| _ = items.select_nth_unstable_by_key(at, key);
    divide(items, cores(), &split, &|part| part.sort_unstable_by_key(key));
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Has each core `work` on a part. `split` runs before each cut.
fn divide<T: Send>(
    items: &mut [T],
    cores: usize,
    split: &(impl Fn(&mut [T], usize) + Sync),
    work: &(impl Fn(&mut [T]) + Sync),
) {
    if cores < 2 || items.len() < 2 * LEAST {
        return work(items);
    }
    let at = items.len() / cores * (cores / 2);
    split(items, at);
    let (left, right) = items.split_at_mut(at);
    // If no thread can be started, this one does both halves.
    let left = Mutex::new(Some(left));
    let do_left = || {
        let left = left.lock().ok().and_then(|mut it| it.take());
        left.into_iter().for_each(|left| divide(left, cores / 2, split, work));
    };
    thread::scope(|scope| {
        let _ = thread::Builder::new().name("yonder-sort".into()).spawn_scoped(scope, do_left);
        divide(right, cores - cores / 2, split, work);
        do_left();
    });
}
