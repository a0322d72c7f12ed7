//! Formats that declare what they hold, and those that are no list of edges.

use yonder_graph::files::ErrorKind;

use super::*;

#[test]
fn snap() {
    let snap = |kind, counts, rows| {
        file(format!("# {kind} graph: x.txt\n# {counts}\n# FromNodeId\tToNodeId\n{rows}"))
    };
    snap("Undirected", "Nodes: 3 Edges: 2", "5\t1\n1\t9\n").is("1-5 1-9");
    snap("Undirected", "Nodes: 2 Edges: 1", "5\t1\n1\t5\n").is("1-5");
    snap("Directed", "Nodes: 4 Edges: 1", "0\t2\n").is("0>2 1 3").notes("0 to 3");
    snap("Directed", "Nodes: 3 Edges: 1", "3\t1\n").is("3>1 2");
    snap("Directed", "Nodes: 3 Edges: 1", "30\t1\n")
        .fails(2, "--vertices")
        .with_vertices("1\n30\n77\n")
        .is("30>1 77");
    snap("Directed", "Nodes: 2 Edges: 2", "1\t2\n2\t3\n")
        .fails(2, "declares 2 vertices, but there are 3");
    let short =
        snap("Directed", "Nodes: 2 Edges: 2", "1\t2\n").fails(2, "cut short ... --ignore-counts");
    short.with(|it| it.ignores_counts = true).is("1>2");
}

#[test]
fn konect() {
    weighted("% asym posweighted\n% 2 4 4\n1 2  .5 1167609600\n2 1  3 1167609601\n")
        .is("1>2:0.5 2>1:3 3 4");
    file("% sym unweighted\n2 1 \n2 3 \n").is("1-2 2-3");
    file("% bip unweighted\n% 2 2 3\n1 1\n2 1\n").is("L1-R1 L2-R1 R2 R3").notes("bipartite");
    file("% bip unweighted\n1 1\n2 1\n").is("L1-R1 L2-R1");
    file("% bip unweighted\n% 1 4000000000 1\n1 1\n").fails(2, "--ignore-counts");
    file("% asym unweighted\n% 2 3 3\n1 2\n2 4\n").fails(4, "from 1 to 3, but here is 4");
    file("% asym dynamic\n1 2 +1 5\n1 2 -1 6\n").fails(1, "remove edges ... --format edges");
}

#[test]
fn matrix_market() {
    let matrix = |banner, rest| weighted(format!("%%MatrixMarket matrix {banner}\n%---\n{rest}"));
    matrix("coordinate real general", "4 4 2\n2 1 .5\n1 3 0\n").is("1>3:0 2>1:0.5 4");
    matrix("Coordinate Pattern Symmetric", "\n3 3 2\n2 1\n3 3\n").is("1-2:1 3-3:1");
    matrix("coordinate pattern symmetric", "% 3 3 1\n2 1\n").is("1-2:1 3");
    matrix("array real general", "2 2\n0\n3\n1.5\n0\n").is("1>2:1.5 2>1:3");
    matrix("array integer symmetric", "3 3\n0\n4\n0\n0\n5\n0\n").is("1-2:4 2-3:5");
    for banner in ["coordinate complex hermitian", "coordinate real skew-symmetric"] {
        let refused = matrix(banner, "2 2 1\n2 1 1 1\n").fails(1, "--unit-weights");
        refused.with(|it| it.weights = Weights::Ignored).is("1-2");
    }
    named("a.mtx", "3 3 1\n1 2\n").is("1>2 3").notes("no banner");
    file("%%MatrixMarket\u{a0}matrix coordinate pattern symmetric\n2 2 1\n2 1\n").is("1-2");
    let general = |rest| matrix("coordinate real general", rest);
    general("2 3 1\n1 3 7\n")
        .fails(3, "not square ... --bipartite")
        .with(|it| it.is_bipartite = true)
        .is("L1>R3:7 L2 R1 R2");
    general("2 2 2\n1 2 1\n").fails(3, "declares 2 edges ... cut short");
    general("2 2 1\n1 2 1\n2 1 1\n").fails(3, "but there are 2");
    general("2 2 2\n0 1 1\n1 2 1\n1 1 1\n").fails(4, "here is 0");
    general("2 2 1\n1 2\n").fails(4, "2 fields");
    general("").fails(2, "ends before the size");
    general("2 2\n").fails(3, "rows, columns and entries");
    matrix("coordinate real lopsided", "").fails(1, "`lopsided`");
    matrix("array real general", "2 2\n1\n").fails(4, "ends before row 2 of column 1");
    assert_eq!(
        general("5000000000 5000000000 0\n").read().unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(
        general("4000000000 4000000000 1\n1 4000000000 1\n").read().unwrap().edges,
        [[0, 3_999_999_999]]
    );
}

#[test]
fn graphalytics() {
    let properties = "graph.g.directed = false\ngraph.g.meta.edges = 1\n\
        graph.g.edge-properties.names = age, cost\ngraph.g.sssp.weight-property = cost\n";
    let edges = named("g.e", "2 1 9 0.5\n").with(|it| it.weights = Weights::Needed).is("2>1:9");
    let edges = edges.beside("g.v", "1\n2\n3\n").beside("g.properties", properties).is("1-2:0.5 3");
    edges.beside("g.e", "").fails(0, "g.properties` declares 1 edges");
}

#[test]
fn adjacency_lists() {
    file("1 2 3 4\n2 3\n3\n4 1\n").is("1>2 1>3 1>4 2>3 4>1").notes("neighbours");
    named("g.adjlist", "a b c\n").is("a>b a>c");
    file("#x.py\n# GMT Mon Jan  4 10:00:00 2021\n# \n1 2 3\n2 3 1\n").is("1>2 1>3 2>1 2>3");
    file("#x.py\n# GMT Mon Jan  4 10:00:00 2021\n# \n1 1\n2 {}\n2 0\n").fails(5, "multiline");
    file("1: 2 3\n2: 3\n").with(|it| it.format = Some(Format::Adjacency)).is("1>2 1>3 2>3");
}

#[test]
fn adjacency_matrices() {
    for top in [";a;b\n", "\"\";\"a\";\"b\"\n", "a;b\n", "Name;a;b\n"] {
        weighted(format!("{top}a;0;1,5\nb;2;0\n")).is("a>b:1.5 b>a:2").notes("matrix");
    }
    file(",0,1,2\n0,0.0,1.0,0.0\n1,0.0,0.0,0.0\n2,0.0,0.0,0.0\n").is("0>1 2");
    file("Links,,,\n,1,2,\n1.0,,1,\n2.0,0,0,\n").is("1>2");
    file(",a,b,c\na,0,1,0\nb,0,0,#REF!\nc,0,0,0\n").fails(3, "`#REF!` is not a number");
    let bare = file("0 1 0\n0 0 1\n1 0 0\n").fails(1, "--format matrix or --format edges");
    let bare = bare.with(|it| it.format = Some(Format::Matrix)).is("0>1 1>2 2>0");
    let bare = bare.beside("graph.txt", "0 1 0\n0 0\n").fails(2, "2 cells, not 3");
    bare.beside("graph.txt", "0 1 0\n0 0 1\n").fails(1, "2 rows and 3 columns");
}

#[test]
fn other_formats_are_refused_by_name() {
    for (text, line, name) in [
        (&b"<?xml version=\"1.0\"?>\n<graphml>\n"[..], 1, "XML"),
        (b"graph [\n  node [\n", 1, "GML"),
        (b"*Vertices 2\n1 \"a\"\n", 1, "Pajek"),
        (b"digraph {\na -> b\n}\n", 1, "DOT"),
        (b"{\"nodes\": [1, 2]}", 1, "JSON"),
        (b"c roads\np sp 2 1\na 1 2 5\n", 1, "DIMACS"),
        (b"<!DOCTYPE html>\n", 1, "web page"),
        (b"PK\x03\x04...", 0, "workbook"),
        (b"\xfd7zXZ\0", 0, "xzcat"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0", 0, "binary"),
    ] {
        file(text).fails(line, name);
    }
}
