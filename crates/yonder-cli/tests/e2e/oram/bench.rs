//! `bench oram`: that its figures agree with each other, never that they are good.

use crate::harness::*;

const TINY: &str = "bench oram --blocks 100 --rounds 1 --seconds 0.02";

#[test]
fn shares_are_measured_beside_plain_path_oram() {
    let report = Scratch::new().run(&format!("{TINY} --transport shm --json")).json();
    assert!(report["link"] == "shm" && report["one_sided_over_tcp"] == false, "{report}");
    let rows = report["shares"].as_array().unwrap();
    let rate = |row: &serde_json::Value| row["reads_per_s"]["median"].as_f64().unwrap();
    for row in rows {
        let speed = row["speed"]["median"].as_f64().unwrap();
        assert!((speed - rate(row) / rate(&rows[0])).abs() < 1e-6, "{row}");
        assert_eq!(row["met"].as_bool(), (row["share"] == 0.5).then_some(speed >= 1.8), "{row}");
    }
    assert!(rows[0]["share"] == 0.0 && rows[0]["measured_share"] == 0.0, "{report}");
    assert!(rows.iter().any(|row| row["measured_share"] != 0.0), "{report}");
}

#[test]
fn over_tcp_it_says_that_the_reads_hide_nothing() {
    let scratch = Scratch::new();
    let said = scratch.run(&format!("{TINY} --transport tcp --attached")).text();
    for words in ["plain Path ORAM", "1.8x", "turned on over TCP, where they hide nothing"] {
        assert_mentions(&said, words);
    }
    scratch.run("bench oram --blocks 0").fails(2, "--blocks");
    scratch.run("bench oram --size 2M").fails(2, "--size");
}
