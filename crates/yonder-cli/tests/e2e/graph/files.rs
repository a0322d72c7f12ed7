//! The flags that say how to read a file. The readers' own tests are in `apps/graph`.

use std::fs::File;

use super::*;

#[test]
fn the_flag_that_a_refusal_names_settles_it() {
    let cluster = Cluster::start(1, "");
    cluster.write("nodes", b"n,code\n7,1\n");
    let cases = [
        ("1:2:3\n", "--separator :", "--separator"),
        ("2\n1 2 3\n", "--skip-lines 1", "--skip-lines"),
        (
            "p,q,r,s\n3,2,1,9\n",
            "--source-column r --target-column 2 --weight-column p",
            "--source-column",
        ),
        ("1;2;3.000\n", "--decimal point", "--decimal"),
        ("1 2 3\n1 02 4\n", "--ids numbers", "--ids"),
        ("# Edges: 2\n1 2 3\n", "--ignore-counts", "--ignore-counts"),
        ("from,to,weight\n1,2,3\n,,3\n", "--skip-incomplete", "--skip-incomplete"),
        ("from,to,weight,note\n1,2,3,\"\n", "--no-quotes", "--no-quotes"),
        ("from,to,weight\n1,2,3,x\n", "--format edges", "--format edges"),
    ];
    for (text, flags, named) in cases {
        cluster.write("edges", text.as_bytes());
        let run = |flags| cluster.run(&format!("graph sssp edges --source 1 --workers 1 {flags}"));
        let refusal = run("--directed");
        refusal.fails(1, named);
        assert_mentions(&refusal.stderr, "edges, line ");
        assert_eq!(run(flags).text(), "1\t0\n2\t3\n", "{text}");
    }
    let line =
        "graph bfs edges --source 1 --workers 1 --format edges --vertices nodes --id-column code";
    cluster.run(line).fails(1, "the vertex 2 is not listed in `nodes`");
    assert_eq!(cluster.run(&format!("{line} --add-vertices")).text(), "1\t0\n2\t1\n");
}

#[test]
fn a_spreadsheet_comes_through_standard_input() {
    let scratch = Scratch::new();
    let text = "\u{feff}Wege;;\r\nZiel;Quelle;Gewicht\r\nKöln;\"Bad Ems; Kur\";1.234,5\r\n;;\r\n";
    scratch.write("in", &text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let mut command = scratch.command("graph sssp - --undirected --source Köln");
    let outcome = Process::spawn(command.stdin(File::open(scratch.path("in")).unwrap())).finish();
    assert_eq!(outcome.text(), "Bad Ems; Kur\t1234.5\nKöln\t0\n");
    assert_mentions(&outcome.stderr, "above line 2 is taken for a title");
}
