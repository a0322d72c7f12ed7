//! Which column is the weight, and how its numbers are written.

use super::*;

#[test]
fn numbers_in_any_locale() {
    for rows in [
        "1;2;1234,5\n2;3;0,25\n",
        "1;2;1.234,5\n2;3;0,25\n",
        "1;2;1\u{a0}234,5\n2;3;2,5E-01\n",
        "1;2;1’234.5\n2;3;.25\n",
        "1\t2\t1234,5\n2\t3\t0,25\n",
        "1 2 1234,5\n2 3 0,25\n",
        "1,2,\"1,234.5\"\n2,3,0.25\n",
        "1,2,\"1234,5\"\n2,3,\"0,25\"\n",
        "1 2 {'weight': 1234.5}\n2 3 {'color': 'red', 'weight': np.float64(0.25)}\n",
    ] {
        weighted(rows).is("1>2:1234.5 2>3:0.25");
    }
    weighted(b"1;2;1\xa0234,5\n").is("1>2:1234.5");
    let doubt = weighted("1;2;3\n2;3;1.234\n").fails(2, "1.234 or 1234 ... --decimal");
    let doubt = doubt.with(|it| it.has_decimal_comma = Some(true)).is("1>2:3 2>3:1234");
    doubt.with(|it| it.has_decimal_comma = Some(false)).is("1>2:3 2>3:1.234");
    weighted("from,to,weight\n1,2,0,5\n").fails(2, "4 fields, and the header has 3");
    let whole = many(|source, target| format!("{source}\t{target}\t1"));
    weighted(format!("{whole}1\t2\t1.234\n{whole}1\t2\t0,5\n")).fails(4002, "another decimal mark");
}

#[test]
fn bad_weights_matter_only_where_weights_do() {
    let plain = many(|source, target| format!("{source},{target},0.5"));
    let faults = [
        ("-1", "negative"),
        ("NaN", "not a number"),
        ("1e999", "infinite"),
        ("", "no weight"),
        ("3 km", "not a number"),
    ];
    for (weight, cause) in faults {
        weighted(format!("{plain}1,2,{weight}\n{plain}")).fails(2001, cause);
        let small = weighted(format!("from,to,weight\n1,2,{weight}\n")).fails(2, "--unit-weights");
        small
            .with(|it| it.weights = Weights::Unit)
            .is("1>2:1")
            .with(|it| it.weights = Weights::Ignored)
            .is("1>2");
    }
}

#[test]
fn the_column_of_weights() {
    weighted("1 2\n").is("1>2:1").notes("every edge weighs 1");
    weighted("id,from,to,label\n7,a,b,x\n").is("a>b:1");
    weighted("1 2 5\n1 2 3\n1 2 4\n").is("1>2:3").notes("least weight");
    weighted("# from to\n1 2 5\n").is("1>2:5");
    weighted("from,to,cost,weight\n1,2,3,4\n").is("1>2:4");
    let two = weighted("from,to,km,minutes\n1,2,3,4\n").fails(1, "--weight-column");
    two.with(|it| it.weight_column = Some("Minutes".into())).is("1>2:4");
    file("1 2\n").with(|it| it.weight_column = Some("w".into())).is("1>2");
    weighted("from,to,year\n1,2,1999\n").fails(1, "--weight-column");
    weighted("1 2 1082040961\n3 4 1082155839\n").fails(1, "Unix times ... --weight-column");
    let plain = many(|source, target| format!("{source} {target}"));
    weighted(format!("{plain}1 2 0.5\n")).fails(2001, "may have a weight");
}
