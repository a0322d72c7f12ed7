//! Sorts edges and merges those that repeat.

/// Keeps the least weight of each edge.
pub(super) fn merge(edges: &mut Vec<[u32; 2]>, weights: Option<&mut Vec<f64>>) {
    let order = |edge: &[u32; 2]| u64::from(edge[0]) << 32 | u64::from(edge[1]);
    let Some(weights) = weights else {
        edges.sort_unstable_by_key(order);
        return edges.dedup();
    };
    let mut both: Vec<_> = edges.drain(..).zip(weights.drain(..)).collect();
    both.sort_unstable_by_key(|(edge, weight)| (order(edge), weight.to_bits()));
    both.dedup_by_key(|it| it.0);
    (*edges, *weights) = both.into_iter().unzip();
}
