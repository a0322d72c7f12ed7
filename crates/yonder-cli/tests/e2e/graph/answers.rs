//! The four algorithms against Graphalytics' references and against a model, and what they cost.

use std::fs;
use std::path::Path;

use super::*;

const ALGORITHMS: [&str; 4] = ["pagerank", "bfs", "wcc", "sssp"];

/// A test for each number of workers.
macro_rules! known_answers {
    ($name:ident, $link:ident $(, #[$ignore:meta])?) => {
        mod $name {
            use super::*;
            known_answers!(on_one_worker, 1, $link $(, #[$ignore])?);
            known_answers!(on_two_workers, 2, $link $(, #[$ignore])?);
            known_answers!(on_four_workers, 4, $link $(, #[$ignore])?);
        }
    };
    ($name:ident, $workers:literal, $link:ident $(, #[$ignore:meta])?) => {
        #[test]
        $(#[$ignore])?
        fn $name() {
            known_answers(Link::$link, $workers);
        }
    };
}

known_answers!(known_answers_over_shm, Shm);
known_answers!(known_answers_over_tcp, Tcp);
known_answers!(known_answers_over_verbs, Verbs, #[ignore = "needs a verbs device"]);

/// Few enough runs for the emulated guest.
#[test]
#[ignore = "needs a verbs device"]
fn both_engines_rank_over_verbs() {
    let (cluster, graph) = (Cluster::start(2, &Link::Verbs.flags()), Graph::random(1, 500, true));
    let file = graph.save(&cluster);
    for engine in ENGINES {
        check(&cluster, &graph, "pagerank", &format!("{file} --workers 2 --engine {engine}"));
    }
}

fn known_answers(link: Link, count: u64) {
    let (cluster, folder) = (Cluster::start(3, &link.flags()), public("graphalytics"));
    // Workers that stay are quicker than new ones for each job.
    let nodes = ["n2", "n3"].into_iter().cycle().take(count as usize);
    let _workers: Vec<_> = nodes.map(|node| start_worker(&cluster, node)).collect();
    let graph = Graph::random(count, scaled(9000, 300), count != 2);
    let file = graph.save(&cluster);
    for engine in ENGINES {
        let flags = format!("--group workers --wait-for {count} --engine {engine}");
        folder.iter().for_each(|folder| graphalytics(&cluster, folder, &flags));
        for algorithm in ALGORITHMS {
            check(&cluster, &graph, algorithm, &format!("{file} {flags}"));
        }
    }
    await_nothing_left(&cluster);
}

fn graphalytics(cluster: &Cluster, folder: &Path, flags: &str) {
    let references = [("PR", 1e-4), ("BFS", 0.0), ("WCC", 0.0), ("SSSP", 1e-4)];
    for (name, its_flags) in [("directed", "--source 1"), ("undirected", "--source 2 --undirected")]
    {
        let file = |suffix: &str| folder.join(format!("example-{name}{suffix}"));
        for (algorithm, (reference, tolerance)) in ALGORITHMS.into_iter().zip(references) {
            let line = format!("graph {algorithm} --iterations 2 {its_flags} {flags}");
            let mut command = cluster.command(&line);
            command.arg(file(".e")).arg("--vertices").arg(file(".v"));
            let found = values(&Process::spawn(&mut command).finish().text());
            let wanted = values(&fs::read_to_string(file(&format!("-{reference}"))).unwrap());
            assert_close(&line, &found, &wanted, tolerance);
        }
    }
}

#[test]
fn pagerank_converges() {
    let cluster = Cluster::start(1, "");
    // On a ring with one chord most ranks stand still, so its steps are sparse, and go by deltas.
    let mut ring = Graph::path(&(0..2000).chain([0]).collect::<Vec<_>>());
    ring.vertices = 2000;
    ring.edges.push((0, 1000, 1.0));
    for (graph, is_sparse) in [(Graph::random(7, 2000, true), false), (ring, true)] {
        let line =
            format!("graph pagerank {} --workers 3 --damping 0.9 --stats", graph.save(&cluster));
        let outcome = cluster.run(&line);
        let wanted: Vec<_> = (0..).zip(graph.pagerank(0.9, 250)).collect();
        assert_close(&line, &values(&outcome.text()), &wanted, 1e-6);
        let stats = stage(&outcome.stderr, "compute").unwrap();
        let [steps, visits] = ["steps", "visits"].map(|count| stats[count].as_u64().unwrap());
        assert!(!is_sparse || 2 * visits < steps * graph.edges.len() as u64, "{stats}");
    }
}

#[test]
fn public_graphs_have_their_known_answers() {
    let cluster = Cluster::start(2, &Link::Tcp.flags());
    for (name, size, components, algorithms) in [
        ("graphs/wiki-Vote.txt", (7115, 103_689), (24, 7066), &ALGORITHMS[..3]),
        ("graphs/foodweb-baydry.konect", (128, 2137), (1, 128), &ALGORITHMS),
    ] {
        let Some(file) = public(name) else { continue };
        let text = fs::read_to_string(file).unwrap();
        cluster.write("graph", text.as_bytes());
        let (graph, ids) = Graph::parse(&text);
        assert_eq!((graph.vertices, graph.edges.len()), size);
        for flags in ["--workers 1", "--workers 2 --engine dsm", "--workers 4"] {
            for algorithm in algorithms {
                let answer = graph.answer(algorithm, |vertex| ids[vertex]);
                check_answer(&cluster, answer, &format!("graph {flags}"));
            }
        }
        let found = values(&cluster.run("graph wcc graph").text());
        let firsts = found.iter().filter(|(id, first)| *id as f64 == *first).count();
        let largest = found.iter().filter(|(_, first)| *first == found[0].1).count();
        assert_eq!((firsts, largest), components);
    }
}

#[test]
fn long_graphs_cost_no_pass_for_each_step() {
    let cluster = Cluster::start(1, "");
    for graph in [Graph::path(&(0..100_000).collect::<Vec<_>>()), Graph::grid(200)] {
        let flags = format!("{} --workers 2", graph.save(&cluster));
        for algorithm in ["bfs", "wcc", "sssp"] {
            let [steps, visits] = check(&cluster, &graph, algorithm, &flags);
            assert!(
                steps < 100 && visits < 20 * graph.edges.len(),
                "{algorithm}: {steps} {visits}"
            );
        }
    }
}

#[test]
fn a_path_that_keeps_changing_workers_costs_no_more() {
    let cluster = Cluster::start(1, "");
    let graph = Graph::path(&(0..500).flat_map(|it| [it, 500 + it]).collect::<Vec<_>>());
    for engine in ENGINES {
        let flags = format!("{} --workers 2 --engine {engine}", graph.save(&cluster));
        for algorithm in ["bfs", "wcc"] {
            let [steps, visits] = check(&cluster, &graph, algorithm, &flags);
            assert!(
                steps > 400 && visits < 30 * graph.edges.len(),
                "{algorithm}: {steps} {visits}"
            );
        }
    }
}

#[test]
fn a_part_may_have_several_rows_of_tiles_and_a_post_several_releases() {
    let (scratch, mut graph) = (Scratch::new(), Graph::random(3, 10_000, true));
    graph.edges.iter_mut().for_each(|(from, to, _)| (*from, *to) = (*from * 111, *to * 111));
    graph.vertices = 1_110_000;
    check(&scratch, &graph, "sssp", &format!("{} --workers 2 --engine dsm", graph.save(&scratch)));
}
