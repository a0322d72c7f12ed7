//! Separators, headers, titles and comments.

use super::*;

#[test]
fn any_usual_separator() {
    for separator in [" ", "\t", ",", ";", "|", ", ", "  ", " \t", " | "] {
        for header in ["", "source target weight\n"] {
            let table = |rows: &str| weighted(format!("{header}{rows}").replace(' ', separator));
            table("10 2 0.5\n2 3 7\n3 10 1\n").is("2>3:7 3>10:1 10>2:0.5");
            table("ab cd 0.5\ncd ef 7\n").is("ab>cd:0.5 cd>ef:7");
        }
    }
    file("sep=;\na,b;c\nc;d,e\n").is("a,b>c c>d,e");
    file("1 2\n2\t3\n  3   4  \n").is("1>2 2>3 3>4");
    file("New York\tLos Angeles\nLos Angeles\tSan Jose\n")
        .is("Los Angeles>San Jose New York>Los Angeles");
    file("Lee, A;Kim, B\nKim, B;Roy, C\n").is("Kim, B>Roy, C Lee, A>Kim, B");
    file("a,b;c\nd,e;f\n")
        .fails(1, "--separator")
        .with(|it| it.separator = Some(b';'))
        .is("a,b>c d,e>f");
    file("1:2\n2:3\n")
        .fails(1, "one field ... --separator")
        .with(|it| it.separator = Some(b':'))
        .is("1>2 2>3");
    file("Room 1,Room 2\nRoom 3,Room 4\n").is("Room 1>Room 2 Room 3>Room 4");
    file("a a\tb a\nc a\td a\n").is("a a>b a c a>d a");
    weighted("a b 0,5\nc d 1,5\n").is("a>b:0.5 c>d:1.5");
    file("a -> b\nb -> c\n").is("a>b b>c");
    file("2 -- 1\n2 -- 3\n").is("1-2 2-3");
}

#[test]
fn quotes() {
    file("from,to\n\"a,b\",\"say \"\"hi\"\"\"\n\"two\nlines\",x\n")
        .is("a,b>say \"hi\" two\\nlines>x");
    file("\"1\",\"2\"\n\"2\",\"3\"\n").is("1>2 2>3");
    file("\"a, b\" \"c, d\"\n\"e, f\" \"g, h\"\n").is("a, b>c, d e, f>g, h");
    file("\"a b\" c\nc \"d e\"\n").is("a b>c c>d e");
    file("from,to\n\"two\nlines\",x\ny,\n").fails(4, "no target");
    let stray = file("a\tb\n\"c\tb\nb\td\n").fails(2, "none closes it ... --no-quotes");
    stray.with(|it| it.ignores_quotes = true).is("\"c>b a>b b>d");
}

#[test]
fn headers_in_any_case_and_order() {
    for names in [
        "Source,Target",
        "SRC,DST",
        " from , to ",
        "source_id,target_id",
        "FromNodeId,ToNodeId",
        ":START_ID,:END_ID",
        "Quelle,Ziel",
        "node1,node2",
        "V1,V2",
        "u,v",
        "Источник,Цель",
    ] {
        let (source, target) = names.split_once(',').unwrap();
        file(format!("{names}\n1,2\n2,3\n")).is("1>2 2>3");
        file(format!("{names}\nAnn,Bob\nBob,Cy\n")).is("Ann>Bob Bob>Cy");
        weighted(format!("WEIGHT,{target},note,{source}\n5,2,x,1\n6,3,y,2\n")).is("1>2:5 2>3:6");
    }
    file("source,source_name,target,target_name\n1,a,2,b\n").is("1>2");
    file("winner,loser\n1,2\n2,3\n").is("1>2 2>3").notes("from `winner` to `loser`");
    file("person,friend\nAnn,Bob\nCy,Di\n").is("Ann>Bob Cy>Di");
    weighted("home,away,km\nAnn,Bob,4\nBob,Cy,5\n").is("Ann>Bob:4 Bob>Cy:5").notes("`km`");
    file("source,target\n1,2\nsource,target\n2,3\n").is("1>2 2>3");
    file("source,target,2020\na,b,1\n").is("a>b");
    file("source,target\n").is("");
}

#[test]
fn edges_that_resemble_a_header_stay() {
    file("u v\n").is("u>v");
    file("a,b\nc,d\nu,v\nw,z\n").is("a>b c>d u>v w>z");
    file("n1 n2\nn3 n4\n").is("n1>n2 n3>n4");
    file("node1,node2\nnode2,node3\n").is("node1>node2 node2>node3");
    weighted("source target 3\nsource a 1\n").is("source>a:1 source>target:3");
    file("Ann,Bob\nCy,Di\nDi,Ed\n").is("Ann>Bob Cy>Di Di>Ed").notes("--header");
}

#[test]
fn a_doubtful_first_row_needs_a_flag() {
    let doubt = file("hunter,prey\nAnn,Bob\nBob,Cy\n").fails(1, "--header or --no-header");
    let doubt = doubt.with(|it| it.has_header = Some(true)).is("Ann>Bob Bob>Cy");
    doubt.with(|it| it.has_header = Some(false)).is("Ann>Bob Bob>Cy hunter>prey");
    file("hunter,prey\nAnn,Bob\nCy,Di\n").fails(1, "--header or --no-header");
    file(format!("hunter,prey\n{}", many(|one, other| format!("n{one},n{other}"))))
        .fails(1, "--header");
    file("start end\nstart a\na end\n").fails(1, "--header or --no-header");
    let counts = file("4 3\n1 2\n2 3\n3 1\n").fails(1, "count ... --skip-lines 1");
    counts.with(|it| it.skip_lines = Some(1)).is("1>2 2>3 3>1");
    file("3\n1 2\n2 3\n").fails(1, "--skip-lines 1");
    file("1 2x\n1 2\n2 3\n").fails(1, "`2x` is not a whole number");
    file("from,to,weight\n(name),(name),(km)\na,b,1\nb,c,2\nc,d,3\n").fails(2, "units");
}

#[test]
fn doubtful_columns_need_a_flag() {
    file("a,b,c\n1,2,3\n4,5,6\n").with_ends("C", "b").is("3>2 6>5");
    file("p,q,r\n1,2,3\n4,5,6\n").fails(1, "--source-column").with_ends("3", "q").is("3>2 6>5");
    file("p,q\n1,2\n").with_ends("p", "z").fails(1, "no column `z` among `p`, `q`");
    file("a knows b\nb likes c\n").fails(1, "such as 1 and 3").with_ends("1", "3").is("a>b b>c");
    file(",a,1.5\n,b,2\n").fails(1, "column 3 holds fractions");
    file("0.5 1 2\n1.5 2 3\n").fails(1, "fractions ... such as 2 and 3");
    file("0,5,6\n1,6,7\n2,7,5\n3,5,8\n4,8,6\n").fails(1, "number the rows");
    file("1 2\n").with_ends("2", "2").fails(0, "both the source and the target");
}

#[test]
fn what_pandas_r_and_gephi_save() {
    weighted(",source,target,weight\n0,1,2,0.5\n1,2,3,1.0\n").is("1>2:0.5 2>3:1");
    file("Unnamed: 0,left,right\n0,5,6\n1,6,7\n").is("5>6 6>7");
    weighted(",0,1,2\n0,5,6,1.5\n1,6,7,2.5\n").is("5>6:1.5 6>7:2.5");
    file(",0,1\n0,5,6\n1,6,7\n").is("5>6 6>7");
    file("0,1\na,b\nb,c\n").is("a>b b>c");
    file("0,a,b\n1,b,c\n").is("a>b b>c");
    file("\"\",\"from\",\"to\"\n\"1\",7,1e+05\n\"2\",7,8\n").is("7>8 7>100000");
    weighted("\"from\" \"to\" \"weight\"\n\"1\" 2 3 0.5\n\"2\" 3 4 2\n").is("2>3:0.5 3>4:2");
    file("from\tto\n1\t7\t8\n2\t8\t9\n").is("7>8 8>9");
    file("from,to\n4,a,b\n9,b,c\n").is("a>b b>c");
    let filtered = file("from,to\n4,1,2\n9,2,3\n").fails(2, "--row-names");
    filtered.with(|it| it.has_row_names = true).is("1>2 2>3");
    file("0,1\n17,25\n25,31\n").fails(1, "--header or --no-header");
    file("0 1\n5 6\n6 7\n").is("0>1 5>6 6>7");
    file("0,1\n2,3\n").is("0>1 2>3");
    let numbered = weighted("0,1,2\n0,1,0.5\n1,2,1.0\n2,3,2.0\n3,0,1.5\n").fails(1, "--header");
    numbered.with(|it| it.has_header = Some(true)).is("0>1:0.5 1>2:1 2>3:2 3>0:1.5");
    file("\"1\" 7 8\n\"2\" 8 9\n").is("7>8 8>9");
    let gephi = |kind| {
        format!(
            "Source,Target,Type,Id,Label,timeset,Weight\n2,1,Undirected,0,,,3\n2,3,{kind},1,,,4\n"
        )
    };
    weighted(gephi("Undirected")).is("1-2:3 2-3:4");
    weighted(gephi("Directed")).is("1>2:3 2>1:3 2>3:4");
    file(gephi("Sideways"))
        .fails(3, "--directed")
        .with(|it| it.is_directed = Some(true))
        .is("2>1 2>3");
}

#[test]
fn titles_comments_and_empty_rows() {
    file("Roads of Norway,,\nSaved,2024-01-02,\n,,\nFrom,To,Note\na,b,\n,,\n\nb,c,x\n,,\n")
        .is("a>b b>c");
    file("Roads from here to there\n\n1 2\n2 3\n3 4\n").is("1>2 2>3 3>4").notes("above line 3");
    file(";;\n;1;2\n;2;3\n").is("1>2 2>3");
    file("```\n| from | to |\n|---|---|\n| a | b |\n```\n").is("a>b");
    file("#made by hand\n1 2 # first\n% more\n#3 4\n// less\n2 3\n").is("1>2 2>3");
    file("# target source\n1 2\n").is("2>1").notes("from column 2 to 1");
    file("# Format: source target\n1 2 3\n").is("1>2");
    file("#source,target\na,b\nb,c\n").is("a>b b>c");
    file("#rust,#go\n#go,#c\n").is("#go>#c #rust>#go");
    let doubt = file("a,b\n#c,a\nb,d\n").fails(2, "--comments or --no-comments");
    let doubt = doubt.with(|it| it.has_comments = Some(true)).is("a>b b>d");
    doubt.with(|it| it.has_comments = Some(false)).is("#c>a a>b b>d");
}

#[test]
fn a_broken_row_is_named_wherever_it_is() {
    let rows = [
        ("5", "only one field"),
        ("5,", "no target in column 2"),
        (",5", "no source in column 1"),
        ("5,NaN", "missing value"),
        ("#NV,5", "missing value"),
        ("#BEZUG!,5", "missing value"),
        ("5,6x", "not a whole number"),
        ("5,6.5", "not a whole number"),
        ("5,6,7", "3 fields"),
        ("5,\0\0\0", "not a whole number"),
    ];
    let plain = many(|source, target| format!("{source},{target}"));
    for (row, cause) in rows {
        file(format!("1,2\n2,3\n{row}\n3,4\n")).fails(3, cause);
        file(format!("from,to\n{plain}{row}\n{plain}")).fails(2002, cause);
    }
    let total = file("from,to,n\na,b,1\nTotal,,1\n").fails(3, "--skip-incomplete");
    total.with(|it| it.skips_incomplete_rows = true).is("a>b").notes("line 3");
    file("from to weight\n1 2 3\n1  3\n").fails(3, "2 fields, and the header has 3");
    file("Oslo Bergen\nNew York Oslo\nBergen Voss\n").fails(2, "3 fields, and others have 2");
    let ragged = file("1 2\n2 3 4\n3 4\n").fails(2, "--format adjacency ... --format edges");
    let ragged = ragged.with(|it| it.format = Some(Format::Edges)).is("1>2 2>3 3>4");
    ragged.with(|it| it.format = Some(Format::Adjacency)).is("1>2 2>3 2>4 3>4");
}
