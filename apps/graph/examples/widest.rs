//! A vertex program of one's own: the most that a single path can carry from a source to each vertex.
//!
//! `yonder up -- widest FILE SOURCE`, where an edge's weight is its capacity.

use std::env;
use std::error::Error;
use std::ops::ControlFlow::Continue;

use serde::{Deserialize, Serialize};
use yonder_graph::{Options, Program, Step, Vertex, files};
use yonder_workers::{Crew, CrewOptions, Worker};

#[derive(Serialize, Deserialize)]
struct Widest {
    source: u32,
}

impl Program for Widest {
    const NAME: &'static str = "widest 1";
    const IS_WEIGHTED: bool = true;
    type State = f64;
    type Signal = f64;
    type Sum = f64;
    const ZERO: f64 = 0.0;

    fn init(&self, vertex: Vertex, _: &mut Step) -> f64 {
        if vertex.index == self.source { f64::INFINITY } else { 0.0 }
    }

    fn signal(&self, _: Vertex, width: &f64) -> f64 {
        *width
    }

    fn gather(&self, width: f64, capacity: f64) -> f64 {
        width.min(capacity)
    }

    fn sum(&self, a: f64, b: f64) -> f64 {
        a.max(b)
    }

    fn apply(&self, _: Vertex, width: &mut f64, widest: f64, _: &mut Step) {
        *width = width.max(widest);
    }

    // Widths only grow, so the new one can simply be added to a neighbour's sum.
    fn scatter(&self, _old: f64, new: f64, capacity: f64) -> Option<f64> {
        Some(new.min(capacity))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let client = yonder::attach()?;
    // The crew runs this program again for each local worker.
    if let Some(group) = yonder_workers::assigned_group() {
        let mut worker = Worker::new();
        yonder_graph::register::<Widest>(&mut worker);
        return Ok(worker.serve(&client, &group)?);
    }

    let [_, file, source] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: widest FILE SOURCE".into());
    };
    let mut reading = files::Options::default();
    reading.weights = files::Weights::Needed;
    let graph = files::read(file, &reading, |_| Continue(()))?;
    // They say, for one, if an edge is given twice. It then has the lesser weight.
    graph.notes.iter().for_each(|note| eprintln!("note: {note}"));
    let source = graph.ids.find(source.as_str()).ok_or("the source is not in the graph")?;

    let mut crew = Crew::gather(&client, CrewOptions::local(2))?;
    let outcome = yonder_graph::run(&mut crew, &graph, &Widest { source }, &Options::default())?;
    for (id, width) in graph.ids.iter().zip(outcome.states) {
        println!("{id}\t{width}");
    }
    Ok(())
}
