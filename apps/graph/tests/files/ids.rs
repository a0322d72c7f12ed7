//! When two ids are one vertex, and files that list the vertices.

use std::collections::BTreeMap;

use yonder_graph::files::Id;

use super::*;

#[test]
fn numbers_of_any_size_and_sign() {
    let most = u64::MAX;
    file(format!("{most} 0\n67108864 67108863\n-3 0\n"))
        .is(&format!("-3>0 67108864>67108863 {most}>0"));
    file("18446744073709551616 1\n1 2\n2 3\n").is("1>2 2>3 18446744073709551616>1");
    let (a, b) = ("http://example.org/page9", "http://example.org/page10");
    file(format!("{b} {a}\n{a} {b}\n")).is(&format!("{a}>{b} {b}>{a}"));
    file("n10 n9\nn9 7\n").is("n9>7 n10>n9");
}

#[test]
fn floats_that_stand_for_whole_numbers() {
    file("source,target\n1,2.0\n2,3.0\n").is("1>2 2>3");
    file("source;target\n1;2,0\n2;3,0\n").is("1>2 2>3");
    file("1.000000000000000000e+00 1.200000000000000000e+01\n").is("1>12");
    file("1.000 2.000\n").is("1>2");
    file("1;2\n2;1.000\n").fails(2, "thousands");
    file("1,2\n2,1.23457E+17\n")
        .fails(2, "rounded")
        .with(|it| it.ids = Some(IdKind::Names))
        .is("1>2 2>1.23457E+17");
    file("1,2\n2,9007199254740992.0\n").fails(2, "rounded");
}

#[test]
fn spellings_that_may_be_one_vertex() {
    file("01234,00501\n00501,10001\n").is("00501>10001 01234>00501");
    let both = file("7 8\n8 007\n").fails(2, "`007` and `7` ... --ids numbers or --ids names");
    let both = both.with(|it| it.ids = Some(IdKind::Numbers)).is("7>8 8>7");
    both.with(|it| it.ids = Some(IdKind::Names)).is("7>8 8>007");
    file("DK,NO\nNO,NA\n")
        .fails(2, "--ids names")
        .with(|it| it.ids = Some(IdKind::Names))
        .is("DK>NO NO>NA");
    file("Oslo,Voss\nVoss,OSLO\n").is("Oslo>Voss Voss>OSLO").notes("look alike");
    let graph = file("Zu\u{308}rich,a\na,Zürich\n").read().unwrap();
    assert_eq!(graph.ids.iter().collect::<Vec<_>>(), ["Zu\u{308}rich", "a"].map(Id::from));
    assert_eq!(graph.ids.find("Zürich"), Some(0));
}

#[test]
fn files_of_vertices() {
    let lists = [
        "1\n2\n9\n",
        "# all\nid\n9\n2\n1",
        "Label,Id\n\"a, b\",1\nc,2\nd,9\n",
        "Nodes;;\nId;Label;timeset\n1;a;\n2;b;\n9;c;\n",
        ",0\n0,1\n1,2\n2,9\n",
        "\"x\"\n\"1\" 9\n\"2\" 1\n\"3\" 2\n",
        "1 Oslo\n2 New York\n9 Voss\n",
    ];
    for list in lists {
        file("1 2\n").with_vertices(list).is("1>2 9");
    }
    file("San Jose,New York\n")
        .with_vertices("New York\nSan Jose\nLas Vegas\n")
        .is("San Jose>New York Las Vegas");
    file("a b\n")
        .with_vertices("n,code\n1,a\n2,b\n3,c\n")
        .with(|it| it.id_column = Some("Code".into()))
        .is("a>b c");
    let list = file("Oslo Voss\n")
        .with_vertices("town\nOslo\nVoss\n")
        .is("Oslo>Voss town")
        .notes("--id-column");
    list.with(|it| it.id_column = Some("town".into())).is("Oslo>Voss");
    let total = file("a b\n").with_vertices("Id,Label,Size\na,x,1\nb,y,2\nTotal,,3\n");
    assert_eq!(total.read().unwrap_err().line(), Some(4));
    for id in ["3", "x", "99999999999"] {
        let edges = file(format!("1 2\n2 {id}\n{}", "1 2\n".repeat(4)))
            .with(|it| it.ids = Some(IdKind::Names));
        let edges =
            edges.with_vertices("1\n2\n").fails(2, "not listed ... nodes ... --add-vertices");
        edges.with(|it| it.adds_vertices = true).is(&format!("1>2 2>{id}"));
    }
    let error = file("1 2\n").with_vertices("1\n2\n3x\n").read().unwrap_err();
    assert!(error.file().unwrap().ends_with("nodes") && error.line() == Some(3), "{error}");
}

/// Enough edges for many blocks of text, and for several threads to sort.
#[test]
fn a_large_file_matches_a_model() {
    let mut random = fastrand::Rng::with_seed(1);
    let ids: Vec<u64> = (0..3000).map(|_| random.u64(..) >> random.u32(..64)).collect();
    let (mut text, mut model) = (String::new(), BTreeMap::new());
    for _ in 0..150_000 {
        let [source, target] = [(); 2].map(|()| ids[random.usize(..ids.len())]);
        let weight = f64::from(random.u16(..)) / 8.0;
        let end =
            ["\n", "\r\n", " \n", "\n\n", "\n# remark\n"][random.usize(..200).saturating_sub(195)];
        text += &format!("{source} {target} {weight}{end}");
        let least = model.entry([source.min(target), source.max(target)]).or_insert(weight);
        *least = weight.min(*least);
    }
    let file = file(text).with(|it| it.is_directed = Some(false));
    let plain = file.read().unwrap();
    let graph = file.with(|it| it.weights = Weights::Needed).read().unwrap();
    let edges = graph.edges.iter().map(|edge| edge.map(|end| graph.ids.get(end)));
    assert!(edges.eq(model.keys().map(|edge| edge.map(Id::Number))));
    assert!(graph.weights.unwrap().iter().eq(model.values()));
    assert!(plain.edges == graph.edges);
}
