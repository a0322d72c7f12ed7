//! `bench qos` and `bench defences`: that their figures agree with each other, never that they are good.

use serde_json::Value;

use crate::harness::*;

#[track_caller]
fn assert_close(figure: &Value, expected: f64) {
    assert!((figure.as_f64().unwrap() - expected).abs() < 1e-6, "{figure} is not {expected}");
}

#[test]
fn qos_compares_each_scheme_with_none() {
    let report = Scratch::new().run("bench qos --rounds 1 --seconds 0.05 --json").json();
    assert_eq!(report["link"], "tcp");
    let schemes = report["schemes"].as_array().unwrap();
    assert_eq!(
        schemes.iter().map(|it| &it["qos"]).collect::<Vec<_>>(),
        ["off", "reserved", "software"]
    );
    for scheme in schemes {
        let [ours, off] = [scheme, &schemes[0]].map(|it| |name: &str| it[name].as_f64().unwrap());
        let median = |name: &str| &scheme[name]["median"];
        assert!(0.0 < ours("alone_p50_us") && ours("alone_p50_us") <= ours("alone_p99_us"));
        assert_close(median("p99_gain"), off("flooded_p99_us") / ours("flooded_p99_us"));
        let flood = "flood_alone_bytes_per_s";
        assert_close(median("bandwidth_kept"), ours(flood) / off(flood));
        let ratio = ours("heavy_bytes_per_s") / ours("light_bytes_per_s");
        assert_close(median("weight_error"), ratio / 3.0 - 1.0);
        assert_close(median("byte_limit_error"), ours("limited_bytes_per_s") / 1e8 - 1.0);
        assert_close(median("op_limit_error"), ours("limited_ops_per_s") / 5000.0 - 1.0);
        assert_eq!(scheme["p99_gain"]["met"].is_boolean(), scheme["qos"] != "off");
    }
}

/// Returns the settings that were measured.
fn defences(flags: &str) -> Vec<String> {
    let line = format!("bench defences --pairs 1 --seconds 0.02 --json {flags}");
    let report = Scratch::new().run(&line).json();
    let mut settings = Vec::new();
    for cost in report["costs"].as_array().unwrap() {
        let figure = |name: &str| cost[name].as_f64().unwrap();
        assert_close(&cost["speed"]["median"], figure("ops_per_s") / figure("default_ops_per_s"));
        settings.push(cost["setting"].as_str().unwrap().split(' ').next().unwrap().to_owned());
    }
    settings.dedup();
    settings
}

#[test]
fn defences_are_compared_with_the_default() {
    let settings =
        ["defences.noise_us", "defences.random_placement", "defences.huge_pages", "audit.accesses"];
    assert_eq!(defences(""), settings);
}

#[test]
#[ignore = "needs a verbs device"]
fn defences_over_verbs_include_tenant_domains() {
    assert_eq!(defences("--transport verbs --only domains"), ["defences.tenant_domains"]);
}
