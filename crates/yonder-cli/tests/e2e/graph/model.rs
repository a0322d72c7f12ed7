//! Graphs to test on, and the textbook's sequential algorithms.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use crate::harness::*;

pub struct Graph {
    pub vertices: usize,
    pub edges: Vec<(usize, usize, f64)>,
    pub is_directed: bool,
}

impl Graph {
    /// It has hubs, loops, sinks, several components and vertices with no edges.
    pub fn random(stream: u64, vertices: usize, is_directed: bool) -> Self {
        let mut rng = rng(stream);
        let mut end = || (rng.f64().powi(3) * vertices as f64) as usize * 7919 % vertices;
        let pairs = (0..2 * vertices).map(|_| (end(), end()));
        let pairs: BTreeSet<_> = pairs.filter(|(from, to)| is_directed || from <= to).collect();
        let edges = pairs.into_iter().map(|(from, to)| (from, to, rng.u8(0..20).into())).collect();
        Self { vertices, edges, is_directed }
    }

    /// A directed path through the vertices in this order.
    pub fn path(order: &[usize]) -> Self {
        let edges = order.windows(2).map(|pair| (pair[0], pair[1], 2.0)).collect();
        Self { vertices: order.len(), edges, is_directed: true }
    }

    /// Streets in a square, of random lengths.
    pub fn grid(side: usize) -> Self {
        let (mut rng, vertices) = (rng(5), side * side);
        let across = (0..vertices).filter(|it| (it + 1) % side != 0).map(|it| (it, it + 1));
        let streets = across.chain((side..vertices).map(|it| (it - side, it)));
        let edges = streets.map(|(from, to)| (from, to, 1.0 + 99.0 * rng.f64())).collect();
        Self { vertices, edges, is_directed: false }
    }

    /// Reads a directed list of SNAP's or KONECT's, and gives each vertex's id too.
    pub fn parse(text: &str) -> (Self, Vec<u64>) {
        let row = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let ends = [0, 1].map(|it| fields[it].parse::<u64>().unwrap());
            (ends, fields.get(2).map_or(1.0, |it| it.parse().unwrap()))
        };
        let rows: Vec<_> = text.lines().filter(|it| !it.starts_with(['#', '%'])).map(row).collect();
        let ids = Vec::from_iter(BTreeSet::from_iter(rows.iter().flat_map(|it| it.0)));
        let index = |id| ids.binary_search(id).unwrap();
        let edges = rows.iter().map(|([from, to], it)| (index(from), index(to), *it)).collect();
        (Self { vertices: ids.len(), edges, is_directed: true }, ids)
    }

    /// Writes its files, and gives the arguments that read them.
    pub fn save(&self, scratch: &Scratch) -> String {
        let edges = self.edges.iter().map(|(from, to, weight)| format!("{from} {to} {weight}\n"));
        scratch.write("g.e", edges.collect::<String>().as_bytes());
        let vertices: String = (0..self.vertices).map(|vertex| format!("{vertex}\n")).collect();
        scratch.write("g.v", vertices.as_bytes());
        format!("g.e --vertices g.v {}", if self.is_directed { "" } else { "--undirected" })
    }

    /// The words after `yonder graph`, and what they must print if the vertices have these ids.
    pub fn answer(&self, algorithm: &str, id: impl Fn(usize) -> u64) -> (String, Vec<(u64, f64)>) {
        let source = format!("--source {}", id(0));
        let (flags, values) = match algorithm {
            "pagerank" => ("--iterations 7", self.pagerank(0.85, 7)),
            "bfs" => (&*source, self.distances(|_| 1.0)),
            "sssp" => (&*source, self.distances(|weight| weight)),
            _ => ("", self.components().into_iter().map(|it| id(it as usize) as f64).collect()),
        };
        (format!("{algorithm} {flags}"), (0..self.vertices).map(id).zip(values).collect())
    }

    pub fn neighbours(&self, both_ways: bool) -> Vec<Vec<(usize, f64)>> {
        let mut lists = vec![vec![]; self.vertices];
        for &(from, to, weight) in &self.edges {
            lists[from].push((to, weight));
            if both_ways && from != to {
                lists[to].push((from, weight));
            }
        }
        lists
    }

    pub fn pagerank(&self, damping: f64, iterations: usize) -> Vec<f64> {
        let (lists, count) = (self.neighbours(!self.is_directed), self.vertices as f64);
        let mut ranks = vec![1.0 / count; self.vertices];
        for _ in 0..iterations {
            let sunk: f64 =
                lists.iter().zip(&ranks).filter(|it| it.0.is_empty()).map(|it| it.1).sum();
            let mut next = vec![(1.0 - damping + damping * sunk) / count; self.vertices];
            for (list, rank) in lists.iter().zip(ranks) {
                list.iter().for_each(|&(to, _)| next[to] += damping * rank / list.len() as f64);
            }
            ranks = next;
        }
        ranks
    }

    fn distances(&self, length: fn(f64) -> f64) -> Vec<f64> {
        let lists = self.neighbours(!self.is_directed);
        let mut distances = vec![f64::INFINITY; self.vertices];
        let mut heap = BinaryHeap::from([Reverse((0, 0))]);
        // Numbers that are not negative are in the order of their bits.
        while let Some(Reverse((bits, vertex))) = heap.pop() {
            if distances[vertex].is_infinite() {
                distances[vertex] = f64::from_bits(bits);
                let further = |weight| (distances[vertex] + length(weight)).to_bits();
                heap.extend(lists[vertex].iter().map(|&(to, it)| Reverse((further(it), to))));
            }
        }
        distances
    }

    fn components(&self) -> Vec<f64> {
        let (lists, mut firsts) = (self.neighbours(true), vec![f64::NAN; self.vertices]);
        for first in 0..self.vertices {
            let mut stack = vec![first];
            while let Some(vertex) = stack.pop() {
                if firsts[vertex].is_nan() {
                    firsts[vertex] = first as f64;
                    stack.extend(lists[vertex].iter().map(|it| it.0));
                }
            }
        }
        firsts
    }
}
