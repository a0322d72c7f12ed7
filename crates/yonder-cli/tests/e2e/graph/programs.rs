//! Programs of one's own, through the library.

use serde::{Deserialize, Serialize};
use yonder::ErrorKind;
use yonder_graph::algorithms::{Bfs, Sssp};
use yonder_graph::files::{Builder, EdgeList};
use yonder_graph::{Direction, Engine, Options, Program, Step, Vertex};
use yonder_workers::{Crew, CrewOptions, Worker};

use super::*;

/// Takes away vertices from which fewer than `least` edges lead to others that remain.
#[derive(Serialize, Deserialize)]
struct Peel<const IS_EAGER: bool> {
    least: i32,
    gives_deltas: bool,
}

impl<const IS_EAGER: bool> Program for Peel<IS_EAGER> {
    const NAME: &'static str = if IS_EAGER { "peel eagerly" } else { "peel" };
    const DIRECTION: Direction = Direction::Backward;
    const IS_EAGER: bool = IS_EAGER;
    /// The step in which it went, or 0.
    type State = u64;
    type Signal = u8;
    type Sum = i32;
    const ZERO: i32 = 0;

    fn init(&self, _: Vertex, _: &mut Step) -> u64 {
        0
    }

    fn signal(&self, _: Vertex, went: &u64) -> u8 {
        (*went == 0).into()
    }

    fn gather(&self, remains: u8, _: f64) -> i32 {
        remains.into()
    }

    fn sum(&self, a: i32, b: i32) -> i32 {
        a + b
    }

    fn apply(&self, vertex: Vertex, went: &mut u64, count: i32, step: &mut Step) {
        // One worker panics, while the others wait for it.
        assert!(self.least >= 0 || vertex.index != 2, "a count cannot be negative");
        if *went == 0 && count < self.least {
            *went = step.number();
        }
    }

    fn scatter(&self, old: u8, new: u8, _: f64) -> Option<i32> {
        self.gives_deltas.then_some(i32::from(new) - i32::from(old))
    }
}

/// Takes next to no room in regions, and much in workers. It must never start.
#[derive(Serialize, Deserialize)]
struct Hoard;

impl Program for Hoard {
    const NAME: &'static str = "hoard";
    type State = u8;
    type Signal = u8;
    type Sum = [u8; 256 * KIB];
    const ZERO: Self::Sum = [0; _];

    fn init(&self, _: Vertex, _: &mut Step) -> u8 {
        panic!("the job has started")
    }

    fn signal(&self, _: Vertex, state: &u8) -> u8 {
        *state
    }

    fn gather(&self, _: u8, _: f64) -> Self::Sum {
        Self::ZERO
    }

    fn sum(&self, a: Self::Sum, _: Self::Sum) -> Self::Sum {
        a
    }

    fn apply(&self, _: Vertex, _: &mut u8, _: Self::Sum, _: &mut Step) {}
}

fn peel(graph: &Graph, least: usize) -> Vec<u64> {
    let (lists, mut went) = (graph.neighbours(false), vec![0; graph.vertices]);
    for step in 1.. {
        let count = |it: usize| lists[it].iter().filter(|(to, _)| went[*to] == 0).count();
        let go: Vec<_> =
            (0..graph.vertices).filter(|&it| went[it] == 0 && count(it) < least).collect();
        if go.is_empty() {
            break;
        }
        go.into_iter().for_each(|vertex| went[vertex] = step);
    }
    went
}

fn edge_list(graph: &Graph) -> EdgeList {
    let mut builder = Builder::directed();
    (0..graph.vertices as u64).for_each(|vertex| builder.vertex(vertex).unwrap());
    graph.edges.iter().for_each(|edge| builder.edge(edge.0 as u64, edge.1 as u64).unwrap());
    builder.finish()
}

/// Three workers that know the programs above.
fn crew(rig: &Rig) -> (Crew, [Actor; 3]) {
    let actors = ["n2", "n3", "n2"].map(|node| {
        rig.spawn_apart(node, |parent| {
            // The harness takes the usual report of a panic for a failure.
            std::panic::set_hook(Box::new(|_| ()));
            let mut worker = Worker::new();
            yonder_graph::register::<Peel<false>>(&mut worker);
            yonder_graph::register::<Peel<true>>(&mut worker);
            yonder_graph::register::<Hoard>(&mut worker);
            worker.serve(&parent.connect(), "peelers").unwrap();
        })
    });
    (Crew::gather(&rig.client, CrewOptions::local(0).group("peelers", 3)).unwrap(), actors)
}

cases!(on [tcp]: programs_run_with_and_without_deltas);

fn programs_run_with_and_without_deltas(setup: Setup) {
    let rig = setup.start();
    let (mut crew, _workers) = crew(&rig);
    let path = Graph::path(&(0..200).map(|it| it * 77 % 200).collect::<Vec<_>>());
    for (graph, least) in [(Graph::random(4, 20_000, true), 2), (path, 1)] {
        let (edges, wanted) = (edge_list(&graph), peel(&graph, least as usize));
        for (engine, gives_deltas) in [(Engine::Regions, true), (Engine::Dsm, false)] {
            let options = Options::default().engine(engine);
            let program = Peel::<false> { least, gives_deltas };
            let outcome = yonder_graph::run(&mut crew, &edges, &program, &options).unwrap();
            assert!(outcome.states == wanted, "{engine:?}");
            assert!(least > 1 || (outcome.steps >= 200 && outcome.visits < 600), "{outcome:?}");

            let program = Peel::<true> { least, gives_deltas };
            let outcome = yonder_graph::run(&mut crew, &edges, &program, &options).unwrap();
            assert!(outcome.states.iter().zip(&wanted).all(|(a, b)| (*a == 0) == (*b == 0)));
        }
    }
    until("the regions going", || names(&rig.client), Vec::is_empty);
}

#[test]
fn a_hub_is_not_gathered_anew_for_each_of_its_neighbours() {
    let rig = Setup::new(Link::Shm, Kind::Attached).start();
    let (mut crew, _workers) = crew(&rig);
    let edges = (1..5000).map(|leaf| (0, leaf, 1.0)).collect();
    let star = edge_list(&Graph { vertices: 5000, edges, is_directed: true });
    let program = Peel::<true> { least: 1, gives_deltas: false };
    let outcome = yonder_graph::run(&mut crew, &star, &program, &Options::default()).unwrap();
    assert!(!outcome.states.contains(&0));
    assert!(outcome.visits < 10 * 5000, "{}", outcome.visits);
}

#[test]
fn mistakes_are_errors_and_the_crew_goes_on() {
    #[track_caller]
    fn refuses(crew: &mut Crew, graph: &EdgeList, it: impl Program, kind: ErrorKind, cause: &str) {
        let outcome = yonder_graph::run(crew, graph, &it, &Options::default());
        let error = outcome.map(drop).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_mentions(&error.to_string(), cause);
    }
    let rig = Setup::new(Link::Shm, Kind::Attached).start();
    let ((mut crew, _workers), mut graph) = (crew(&rig), edge_list(&Graph::path(&[0, 1, 2])));
    let peel = |least| Peel::<false> { least, gives_deltas: true };
    for engine in [Engine::Regions, Engine::Dsm].repeat(5) {
        let options = Options::default().engine(engine);
        let outcome = yonder_graph::run(&mut crew, &graph, &peel(-1), &options);
        let error = fails(outcome, ErrorKind::Refused);
        assert_mentions(&error.to_string(), "a count cannot be negative");
    }
    refuses(&mut crew, &graph, Bfs::new(0), ErrorKind::Unsupported, "bfs");
    refuses(&mut crew, &graph, Bfs::new(3), ErrorKind::NotFound, "source");
    refuses(&mut crew, &graph, Sssp::new(0), ErrorKind::InvalidInput, "needs a weight");
    graph.weights = Some(vec![1.0, -1.0]);
    refuses(&mut crew, &graph, Sssp::new(0), ErrorKind::InvalidInput, "from 1 to 2 is negative");
    graph.weights = Some(vec![1e308; 2]);
    refuses(&mut crew, &graph, Sssp::new(0), ErrorKind::InvalidInput, "weights add up to more");
    let outcome = yonder_graph::run(&mut crew, &graph, &peel(1), &Options::default());
    assert_eq!(outcome.unwrap().states, [3, 2, 1]);
    let host = rustix::system::sysinfo();
    let memory = (host.totalram + host.totalswap) * u64::from(host.mem_unit);
    let vertices = 3 * memory as usize / size_of::<<Hoard as Program>::Sum>();
    let crowd = edge_list(&Graph { vertices, edges: vec![], is_directed: true });
    refuses(&mut crew, &crowd, Hoard, ErrorKind::OutOfMemory, "too large for the workers");
    graph.edges[1][1] = 3;
    refuses(&mut crew, &graph, peel(1), ErrorKind::InvalidInput, "the vertex 3");
}

#[test]
fn the_manuals_example_runs() {
    let scratch = Scratch::new();
    scratch.write("pipes", b"1 2 5\n2 3 4\n1 3 2\n4 1 9\n4 1 8\n");
    let mut up = scratch.command("up --");
    let widest =
        crate::cli::examples::build_examples().into_iter().find(|it| it.ends_with("widest"));
    up.arg(widest.unwrap()).args(["pipes", "1"]);
    let outcome = Process::spawn(&mut up).finish();
    assert_eq!(outcome.text(), "1\tinf\n2\t5\n3\t4\n4\t0\n");
    assert_mentions(&outcome.stderr, "repeated edges count once");
}
