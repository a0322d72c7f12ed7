//! Any bytes as a graph file.

use std::io::{Cursor, Write};

use flate2::write::GzEncoder;
use yonder_fuzz::Fuzz;

use super::ids::plain_number;
use super::plain::{Batch, Role, Scanner};
use super::row::{Dialect, Remark, Row};
use super::*;

/// A bit and a count for each small id, and the blocks of text.
const MOST_BYTES: usize = 40 << 20;

fn lines(name: &str, bytes: &[u8]) -> Lines<'static> {
    let bytes = bytes.to_vec();
    Lines::of(name, || Ok(Cursor::new(bytes)), &|_| Ok(())).unwrap()
}

/// The first byte chooses the options.
fn check(bytes: &[u8], vertices: Option<&[u8]>) -> bool {
    let Some((flags, text)) = bytes.split_first() else { return false };
    let is_set = |bit: u8| flags >> bit & 1 == 1;
    let formats = [None, Some(Format::Edges), Some(Format::Adjacency), Some(Format::Matrix)];
    let options = Options {
        format: formats[usize::from(flags % 4)],
        weights: if is_set(2) { Weights::Needed } else { Weights::Ignored },
        is_bipartite: is_set(3),
        ignores_counts: is_set(4),
        skips_incomplete_rows: is_set(5),
        has_header: is_set(6).then_some(true),
        target_column: is_set(7).then_some(Column::Number(3)),
        ..Options::default()
    };
    let mut collector = Collector::new(&options);
    let listed = vertices.map_or(Ok(()), |it| vertices::read(&mut lines("v", it), &mut collector));
    match listed.and_then(|()| read_edges(&mut lines("e", text), Declared::default(), collector)) {
        Ok(graph) => assert_sound(&graph, is_set(2)),
        Err(error) => {
            assert!(!error.to_string().contains(char::is_control), "{error}");
            return false;
        }
    }
    true
}

fn assert_sound(graph: &EdgeList, has_weights: bool) {
    assert!(graph.edges.is_sorted_by(|left, right| left < right));
    assert!(graph.edges.as_flattened().iter().all(|end| (*end as usize) < graph.ids.len()));
    assert!(graph.is_directed || graph.edges.iter().all(|edge| edge[0] <= edge[1]));
    assert_eq!(graph.weights.as_ref().map(Vec::len), has_weights.then_some(graph.edges.len()));
    assert!(graph.weights.iter().flatten().all(|it| it.is_finite() && it.is_sign_positive()));
    for (id, vertex) in graph.ids.iter().zip(0..100) {
        assert_eq!(graph.ids.find(id), Some(vertex), "{id}");
    }
}

#[test]
fn graph_files() {
    let texts = [
        "\x04# Undirected graph\n# Nodes: 5 Edges: 3\n# FromNodeId\tToNodeId\n0\t1\n1\t2\n4\t1\n",
        "\x04% bip posweighted\n% 3 2 4\n1 1 0.5\n1 4 2e3\n2 3 7\n",
        "\x04%%MatrixMarket matrix coordinate real symmetric\n%\n4 4 2\n2 1 1.5\n3 3 2\n",
        "\x04%%MatrixMarket matrix array integer general\n2 2\n0\n3\n1\n0\n",
        "\x04Roads\r\n\r\n;Target;Source;Type;Weight\r\n0;\"a;\"\"b\";é;Undirected;1.234,5\r\n1;c;é;Directed;2\r\n",
        "\x04\"from\" \"to\"\n\"1\" 1e+05 007\n\"2\" 18446744073709551615 3.0\n",
        "\x04a b {'weight': 2}\nb #c {'weight': 3, 'x': 1}\n",
        "\x001 2 3\n2\n3 1\n",
        "\x04,a,b\na,0,2\nb,1,0\n",
    ];
    let mut seeds = Vec::from(texts.map(Vec::from));
    let wide = "\u{feff}u,v\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes);
    seeds.push([0].into_iter().chain(wide).collect());
    let mut zipped = GzEncoder::new(vec![0], flate2::Compression::fast());
    zipped.write_all(b"1 2\n2 3\n").unwrap();
    seeds.push(zipped.finish().unwrap());
    Fuzz::from(seeds).mutations(3000).most_bytes(MOST_BYTES).run(|bytes| check(bytes, None));
}

#[test]
fn vertex_files() {
    let seeds = ["1\n2\n3\n", "Nodes\nLabel,Id\n\"a, b\",1\nc,2\n", "\"x\"\n\"1\" 2\n\"2\" 1\n"];
    Fuzz::from(seeds).most_bytes(MOST_BYTES).run(|bytes| check(b"\x001 2\n", Some(bytes)));
}

/// Whatever takes the short cut, the general reader would have read the same.
#[test]
fn plain_lines() {
    use Role::*;
    let shapes: [(u8, &[Role]); 4] = [
        (b' ', &[Source, Target]),
        (b' ', &[Source, Target, Weight, Other]),
        (b',', &[Other, Target, Source, Weight, Empty]),
        (b'\t', &[Source, Other, Target]),
    ];
    let seeds = [
        "0 12345678\n18446744073709551615\t7 \n",
        "1 2  0.5 x\n",
        "0, 1,2,3e2,\n",
        "1\t\t123456789\n",
    ];
    Fuzz::from(seeds).mutations(5000).run(|bytes| {
        let (text, mut batch, mut row) =
            ([bytes, &[b'\n'; 9]].concat(), Batch::default(), Row::default());
        let mut is_taken = false;
        for (separator, roles) in shapes {
            let dialect = Dialect { separator, has_quotes: true };
            let len = Scanner { dialect, roles, has_points: true }.scan(&text, &mut batch);
            let mut at = 0;
            for (index, ends) in batch.ends.iter().enumerate() {
                assert_eq!(Remark::of(&text[at..]), Remark::No);
                at += row.split(&text[at..], 1, dialect).unwrap().unwrap().0;
                let field = |role| roles.iter().position(|it| *it == role).map(|it| row.get(it));
                assert_eq!([Source, Target].map(|it| plain_number(field(it)?)), ends.map(Some));
                let weight =
                    field(Weight).map(|it| { weight::Notation::POINT }.weight(it).unwrap());
                assert_eq!((weight.as_ref(), row.len()), (batch.weights.get(index), roles.len()));
            }
            assert_eq!(at, len);
            is_taken |= len > 0;
        }
        is_taken
    });
}
