//! `yonder service`.

use serde_json::json;
use yonder::ServiceOptions;

use crate::harness::*;

#[test]
fn services_and_groups_are_listed_while_they_run() {
    let cluster = Cluster::start(2, "");
    let listing = || cluster.run("service ls --json").json();
    assert_eq!(listing(), json!({ "services": [] }));

    let [one, two] = ["n1", "n2"].map(|node| cluster.attach(node));
    let sole = two.serve_with(&ServiceOptions::named("a").allow(["ann", "bob"])).unwrap();
    let _first = one.serve_with(&ServiceOptions::group("b")).unwrap();
    let second = two.serve_with(&ServiceOptions::group("b").allow_all()).unwrap();
    let _unnamed = one.serve_with(&ServiceOptions::new()).unwrap();

    let (tenant, ids) = (one.tenant(), [one.id().to_string(), two.id().to_string()]);
    let a = json!({ "node": "n2", "client": ids[1], "allowed": ["ann", "bob"] });
    let b1 = json!({ "node": "n1", "client": ids[0], "allowed": [] });
    let b2 = json!({ "node": "n2", "client": ids[1], "allowed": null });
    let expected = json!([
        { "name": "a", "tenant": tenant, "group": false, "members": [a] },
        { "name": "b", "tenant": tenant, "group": true, "members": [b1, b2] },
    ]);
    assert_eq!(listing()["services"], expected);

    let table = cluster.run("service ls --via n2").text();
    let words = |row: &str| row.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows: Vec<_> = table.lines().skip(1).map(words).collect();
    let expected = [
        format!("a {tenant} service n2 {} its tenant and ann,bob", ids[1]),
        format!("b {tenant} group n1 {} its tenant", ids[0]),
        format!("b {tenant} group n2 {} every tenant", ids[1]),
    ];
    assert_eq!(rows, expected);

    drop((sole, second));
    let left = json!([{ "name": "b", "tenant": tenant, "group": true, "members": [b1] }]);
    assert_eq!(listing()["services"], left);
}

#[test]
fn names_are_text_and_never_terminal_commands() {
    let cluster = Cluster::start(1, "");
    let (name, guest) = ("two\nlines \u{1b}[2J 西遊記", "bell\u{7}");
    let options = ServiceOptions::named(name).allow([guest]);
    let _service = cluster.attach("n1").serve_with(&options).unwrap();

    let listed = &cluster.run("service ls --json").json()["services"][0];
    assert_eq!(json!([listed["name"], listed["members"][0]["allowed"]]), json!([name, [guest]]));
    let table = cluster.run("service ls").text();
    assert_mentions(&table, r"two\nlines \u{1b}[2J 西遊記");
    assert_eq!(table.matches(char::is_control).collect::<String>(), "\n\n", "{table:?}");
}
