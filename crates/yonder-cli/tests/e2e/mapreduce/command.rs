//! The command's forms, limits and refusals.

use std::fs;

use super::*;

#[test]
fn it_starts_a_cluster_and_prints_by_count_and_then_by_word() {
    let scratch = Scratch::new();
    scratch.write("a", b"to be or not To be");
    scratch.write("blank", b" \n\n");
    scratch.write("empty", b"");
    let run = |line: &str| scratch.run(&format!("wordcount {line}")).text();
    assert_eq!(run("a"), "be\t2\nTo\t1\nnot\t1\nor\t1\nto\t1\n");
    assert_eq!(run("a empty a --top 3 --workers 3 --transport tcp"), "be\t4\nTo\t2\nnot\t2\n");
    assert_eq!(run("a --top 0"), "");
    assert_eq!(run("empty blank - --top 5"), "");
    assert!(!scratch.dir().exists());
}

#[test]
fn refusals_name_their_cause() {
    let cluster = Cluster::start(1, "--memory 256k --transport tcp");
    cluster.write("noise", &noise(2, MIB));
    let run = |line: &str| cluster.run(&format!("wordcount {line}"));
    run("").fails(2, "FILE");
    run("noise missing").fails(1, "\"missing\": No such file");
    run(".").fails(1, "is a directory");
    run("noise --workers 0").fails(2, "needs a --group");
    run("noise --transport shm").fails(1, "runs with --transport tcp");
    run("noise --group nobody --patience 0.1").fails(1, "\"nobody\" has 0 of 1 workers");
    run("noise --workers 2").fails(1, "give the nodes more --memory");
    await_no_regions(&cluster);
}

#[test]
fn input_may_be_larger_than_all_memory() {
    let peak = |process: &Process| -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        KIB * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let (cluster, text) = (Cluster::start(1, "--memory 4M"), prose(MIB));
    let worker = worker(&cluster, "n1");
    let (master, mut pipe) = count_pipe(&cluster, "--group workers");
    let mut pour = |copies| {
        (0..copies).for_each(|_| pipe.write_all(&text).unwrap());
        peak(&master) + peak(&worker) + peak(cluster.process("n1"))
    };
    let (early, late) = (pour(4), pour(60));
    assert!(late < early + 12 * MIB, "60 MiB of input took memory from {early} to {late}");
    drop(pipe);
    assert_same(master.finish().ok(), &printed(&text, 64));
}

#[test]
fn a_reader_may_stop_early() {
    let scratch = Scratch::new();
    scratch.write("noise", &noise(3, MIB));
    let mut shell = scratch.program("bash".as_ref());
    shell.args(["-o", "pipefail", "-c", r#""$0" wordcount noise | head -c 9"#]).arg(binary());
    let outcome = Process::spawn(&mut shell).finish();
    assert_eq!((outcome.ok().len(), &outcome.stderr[..]), (9, ""));
}

#[test]
fn a_terminal_gets_progress_and_no_commands_from_the_text() {
    let scratch = Scratch::new();
    scratch.write("text", b"\x1b]0;title\x07 caf\xe9 \xe9\xaf\xa8");
    let mut terminal = scratch.program("script".as_ref());
    terminal.args(["-qec", r#""$YONDER" wordcount text"#, "/dev/null"]).env("YONDER", binary());
    let shown =
        Process::spawn(terminal.env("TERM", "xterm").env("SHELL", "/bin/sh")).finish().text();
    assert!(shown.contains("map ") && shown.contains(" of 19 B"), "{shown:?}");
    assert!(shown.ends_with("\\u{1b}]0;title\\u{7}\t1\r\ncaf\\xe9\t1\r\n鯨\t1\r\n"), "{shown:?}");
}

#[test]
fn the_benchmark_runs() {
    let report = Scratch::new().run("bench wordcount --size 100k --rounds 1 --json").json();
    let (costs, text) = (report["costs"].as_array().unwrap(), &report["text"]);
    assert_eq!((costs.len(), text["bytes"].as_u64()), (4, Some(100 << 10)));
    assert!(text["words"].as_u64() > text["distinct"].as_u64().max(Some(1000)), "{report}");
    assert!(costs[0]["ratio"]["median"].as_f64() > Some(0.0), "{report}");
}
