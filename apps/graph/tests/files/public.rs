//! Public files with known answers.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

use super::*;

fn read(name: &str, weights: Weights) -> EdgeList {
    let path = PathBuf::from(env::var_os("YONDER_TEST_DATA").unwrap()).join(name);
    let mut options = Options::default();
    options.weights = weights;
    files::read(path, &options, |_| Continue(())).unwrap()
}

#[test]
fn snap_konect_and_graphalytics() {
    if env::var_os("YONDER_TEST_DATA").is_none() {
        assert!(env::var_os("CI").is_none(), "YONDER_TEST_DATA is not set");
        // Unlike `eprintln!`, this shows even if the test passes.
        let _ = io::stderr().write_all(b"NOTE: SKIPPED a test: YONDER_TEST_DATA is not set\n");
        return;
    }
    for (name, wanted) in [
        ("graphs/wiki-Vote.txt", (7115, 103_689, true)),
        ("graphs/foodweb-baydry.konect", (128, 2137, true)),
        ("graphalytics/example-directed.e", (10, 17, true)),
        ("graphalytics/example-undirected.e", (9, 12, false)),
    ] {
        let graph = read(name, Weights::Ignored);
        assert_eq!((graph.ids.len(), graph.edges.len(), graph.is_directed), wanted, "{name}");
        assert_eq!(graph.notes, [""; 0], "{name}");
    }
    let web = read("graphs/foodweb-baydry.konect", Weights::Needed);
    assert_eq!(web.weights.unwrap()[..2], [1.261404, 21.9353]);
    for kind in ["directed", "undirected"] {
        let [edges, mut lists] = [".e", "-input"]
            .map(|end| read(&format!("graphalytics/example-{kind}{end}"), Weights::Ignored));
        // The lists give an undirected edge at both of its ends.
        lists.edges.retain(|edge| edges.is_directed || edge[0] < edge[1]);
        assert!(lists.ids.iter().eq(edges.ids.iter()));
        assert_eq!(lists.edges, edges.edges);
    }
}
