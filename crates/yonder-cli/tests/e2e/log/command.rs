//! `yonder log`, and its benchmark.

use std::io::Write;

use super::*;

#[test]
fn the_commands_keep_a_book_byte_for_byte() {
    let cluster = Cluster::start(2, "");
    let run = |line: &str| cluster.run(&format!("log {line}"));
    let mut text = [&book()[..], b"\n\n\xff\0\x1b[2J\r\n"].concat();
    cluster.write("book", &text);
    cluster.write("open", b"no end");
    run("create book 2M --on n2").ok();
    run("create book 2M").fails(1, "exists");
    ["book", "open", "-"].iter().for_each(|file| _ = run(&format!("append book {file}")).ok());
    text.extend(b"no end\n");
    assert_same(run("read book").ok(), &text);

    let listed = run("read book --positions").text();
    let (position, last) = listed.lines().last().unwrap().split_once('\t').unwrap();
    assert_eq!(
        (last, run(&format!("read book --from {position}")).ok()),
        ("no end", &b"no end\n"[..])
    );
    assert_eq!(run("read book --from tail").ok(), b"");
    run(&format!("trim book {position}")).ok();
    run("read book --from 0").fails(1, "trimmed");
    assert_eq!(run("read book -z").ok(), b"no end\0");
    let json = &run("ls --json").json()["logs"];
    assert_eq!((&json[0]["name"], json[0]["head"].to_string()), (&"book".into(), position.into()));
    assert_mentions(&run("ls").text(), "waits");

    run("trim book").fails(2, "position");
    run("trim book 99999999").fails(1, "past the tail");
    run("trim book --all").ok();
    assert_eq!(run("read book").ok(), b"");
    run("rm book").ok();
    run("read book").fails(1, "not found");
    assert_eq!(cluster.run("region ls --json").json()["regions"], serde_json::json!([]));
}

#[test]
fn append_says_what_it_has_not_committed() {
    let cluster = Cluster::start(1, "");
    let run = |line: &str| cluster.run(&format!("log {line}"));
    let lines = |count| (0..count).map(|it| format!("line {it}\n")).collect::<String>();
    cluster.write("long", format!("a\nb\n{}\nc\n", "x".repeat(1025)).as_bytes());
    cluster.write("many", lines(2000).as_bytes());
    run("create small 4k").ok();
    run("append small long").fails(1, "line 3 is too large: the limit for an entry is 1024");
    run("append small /dev/zero").fails(1, "line 1 is too large");
    run("append small many --atomic").fails(1, "limit is 1024");
    run("append small missing").fails(1, "missing");
    run("append small .").fails(1, "directory");
    assert_eq!(run("read small").ok(), b"");

    let full = run("append small many --timeout 0.01");
    full.fails(1, "full");
    let kept = run("read small").text();
    assert_eq!(kept, lines(kept.lines().count()));
    full.fails(1, &format!("the first {} lines", kept.lines().count()));

    run("create ring 4k --overwrite").ok();
    run("append ring many").ok();
    let kept = run("read ring").text();
    assert!(kept.len() > 2000 && lines(2000).ends_with(&format!("\n{kept}")));
    cluster.write("pair", b"a\nb\0c");
    run("append ring pair --atomic -z").ok();
    assert!(run("read ring -z").ok().ends_with(b"\0a\nb\0c\0"));
}

#[test]
fn a_follower_prints_lines_as_they_are_piped_in() {
    let cluster = Cluster::start(2, "");
    cluster.run("log create log 64k").ok();
    let follower = Process::spawn(&mut cluster.command("log read log --follow --via n2"));
    let (output, mut input) = std::io::pipe().unwrap();
    let writer = Process::spawn(cluster.command("log append log -").stdin(output));
    for line in ["one", "two"] {
        writeln!(input, "{line}!").unwrap();
        assert_eq!(follower.line_after(line), "!");
    }
    drop(input);
    writer.finish().ok();

    let mut shell = cluster.program("sh".as_ref());
    shell.args(["-c", r#""$0" log read log --follow | head -n 1"#]).arg(binary());
    assert_eq!(Process::spawn(&mut shell).finish().ok(), b"one!\n");
    cluster.run("log rm log").ok();
    let end = follower.finish();
    assert_eq!(end.code, Some(1));
    assert_mentions(&end.stderr, "removed");
}

#[test]
fn the_benchmark_gives_its_figures() {
    let line = "bench log --transport tcp --seconds 0.01 --rounds 1 --json";
    let report = Scratch::new().run(line).json();
    assert_eq!((&report["link"], &report["rows"][1]["depth"]), (&"tcp".into(), &64.into()));
    for field in ["mean_us", "p50_us", "p99_us", "ops_per_s", "bytes_per_s"] {
        assert!(report[field].as_f64().unwrap() > 0.0, "{field}");
    }
    match report["redis"].is_null() {
        true => skip("redis-server is not on PATH"),
        false => assert!(report["redis_ops_per_s"].as_f64().unwrap() > 0.0),
    }
}
