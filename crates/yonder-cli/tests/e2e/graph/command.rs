//! The command's forms and refusals.

use std::collections::BTreeSet;

use super::*;

#[test]
fn it_starts_a_cluster_and_prints_the_files_own_ids() {
    let scratch = Scratch::new();
    scratch.write("roads", b"Oslo Bergen 463.5\nBergen Voss 100\nAlta Voss 0.5\nx y 1\n");
    let run = |line: &str| scratch.run(&format!("graph {line}")).text();
    let far = "x\tinf\ny\tinf\n";
    let depths = format!("Alta\tinf\nBergen\t1\nOslo\t0\nVoss\t2\n{far}");
    assert_eq!(run("bfs roads --source Oslo --transport tcp --workers 2"), depths);
    let distances = format!("Alta\t564\nBergen\t463.5\nOslo\t0\nVoss\t563.5\n{far}");
    assert_eq!(run("sssp roads --source Oslo --undirected"), distances);
    assert_eq!(run("wcc roads"), "Alta\tAlta\nBergen\tAlta\nOslo\tAlta\nVoss\tAlta\nx\tx\ny\tx\n");
    assert!(!scratch.dir().exists());
}

#[test]
fn tiny_graphs_leave_workers_idle() {
    let cluster = Cluster::start(1, "");
    for (name, text) in [("empty", ""), ("one", "7\n"), ("pair", "1 2\n")] {
        cluster.write(name, text.as_bytes());
    }
    for engine in ENGINES {
        let run = |line: &str| cluster.run(&format!("graph {line} --workers 3 --engine {engine}"));
        assert_eq!(run("pagerank empty").text(), "");
        assert_eq!(run("wcc empty").text(), "");
        assert_eq!(run("pagerank empty --vertices one").text(), "7\t1\n");
        assert_eq!(run("sssp empty --vertices one --source 7").text(), "7\t0\n");
        assert_eq!(run("pagerank pair --iterations 0").text(), "1\t0.5\n2\t0.5\n");
        assert_eq!(run("bfs pair --source 2").text(), "1\tinf\n2\t0\n");
    }
}

#[test]
fn refusals_name_their_cause() {
    let cluster = Cluster::start(2, "--memory 256k");
    for (name, text) in [("empty", ""), ("pair", "1 2\n"), ("debts", "1 2 3\n2 3 -4\n")] {
        cluster.write(name, text.as_bytes());
    }
    let run = |line: &str| cluster.run(&format!("graph {line}"));
    run("bfs pair --source 99").fails(1, "the source 99 is not a vertex of \"pair\"");
    run("bfs empty --source 1").fails(1, "which has none");
    run("sssp pair").fails(2, "--source");
    run("sssp debts --source 1").fails(1, "negative");
    run("wcc missing").fails(1, "missing");
    run("pagerank pair --damping -0.1").fails(2, "between 0 and 1");
    run("pagerank pair --damping nan").fails(2, "between 0 and 1");
    run("pagerank pair --damping 1").fails(2, "never converge");
    let file = Graph::random(1, 40_000, true).save(&cluster);
    for engine in ENGINES {
        let line = format!("pagerank {file} --workers 2 --engine {engine}");
        run(&line).fails(1, "the graph is too large for the cluster");
    }
    // Its parts would fit, but not its slots as well.
    let file = Graph::random(1, 9000, true).save(&cluster);
    for engine in ENGINES {
        let line = format!("pagerank {file} --workers 4 --engine {engine}");
        run(&line).fails(1, "the graph is too large for the cluster");
    }
    await_nothing_left(&cluster);
    let outcome = run("wcc pair --iterations 3 --weight-column w --workers 1");
    assert_eq!(outcome.text(), "1\t1\n2\t1\n");
    assert_mentions(&outcome.stderr, "--iterations is ignored");
    assert_mentions(&outcome.stderr, "--weight-column is ignored");
}

#[test]
fn a_part_goes_elsewhere_if_its_workers_node_is_full() {
    let mut cluster = Cluster::start(1, "--transport tcp --memory 0");
    cluster.add("n2", "--transport tcp");
    let graph = Graph::random(2, 3000, true);
    check(&cluster, &graph, "sssp", &format!("{} --via n1 --workers 2", graph.save(&cluster)));
}

#[test]
fn a_terminal_sees_progress_and_a_pipe_does_not() {
    let cluster = Cluster::start(1, "");
    let file = Graph::random(1, 3000, true).save(&cluster);
    let line = format!("graph pagerank {file} --workers 2 --iterations");
    assert_eq!(cluster.run(&format!("{line} 50")).stderr, "");

    let line = format!("stty cols 80; exec {} {line} {}", binary().display(), u64::MAX);
    let mut script = cluster.program("script".as_ref());
    let script = script.args(["-qefc", &line, "screen"]).env("TERM", "xterm");
    let _script = Process::spawn(script);
    let counts = || {
        let screen = std::fs::read_to_string(cluster.path("screen")).unwrap_or_default();
        let counts = screen.split("computing ").skip(1).filter_map(|it| it.split_once(" steps"));
        counts.map(|it| it.0.to_owned()).collect::<BTreeSet<_>>()
    };
    until("the count of steps rising", counts, |counts| counts.len() >= 3);
}

#[test]
fn names_stay_text_on_a_terminal() {
    let scratch = Scratch::new();
    scratch.write("g", b"a\x1b[2J b\nb c\n");
    let line = "graph wcc g --workers 1 --no-header --ids names";
    assert!(scratch.run(line).text().starts_with("a\x1b[2J\ta\x1b[2J\n"));
    let line = format!("{} {line} 2>/dev/null", binary().display());
    let mut script = scratch.program("script".as_ref());
    let screen = Process::spawn(script.args(["-qec", &line, "/dev/null"])).finish().text();
    assert!(screen.matches("[2J").count() == 4 && !screen.contains('\x1b'), "{screen:?}");
}

#[test]
fn the_benchmark_runs() {
    let line = "bench graph --edges 200000 --iterations 3 --rounds 1 --tenfold-rounds 0 --json";
    let report = Scratch::new().run(line).json();
    let costs = report["costs"].as_array().unwrap();
    assert_eq!(costs.len(), 4);
    assert!(costs.iter().all(|cost| cost["figure"]["median"].as_f64() > Some(0.0)), "{report}");
}
