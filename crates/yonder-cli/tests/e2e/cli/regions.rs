//! `yonder region`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::harness::*;

/// `line`, with `input` arriving through a pipe, which hides its size.
fn piped(scratch: &Scratch, line: &str, input: Vec<u8>) -> Command {
    let (reader, mut writer) = io::pipe().unwrap();
    // The command is free to stop reading early.
    thread::spawn(move || writer.write_all(&input).is_ok());
    let mut command = scratch.command(line);
    command.stdin(reader);
    command
}

fn run(mut command: Command) -> Outcome {
    Process::spawn(&mut command).finish()
}

/// Each region's name and size.
fn listing(scratch: &Scratch) -> Value {
    let list = scratch.run("region ls --json").json();
    list["regions"].as_array().unwrap().iter().map(|it| json!([it["name"], it["size"]])).collect()
}

#[test]
fn regions_are_created_listed_and_removed() {
    let cluster = Cluster::start(3, "--memory 64M");
    assert_eq!(listing(&cluster), json!([]));
    for (name, size) in [("a", "0"), ("blank", "4096"), ("c", "64k"), ("d", "64KiB"), ("e", "1.5M")]
    {
        assert_eq!(cluster.run(&format!("region create {name} {size} --on n2,n3")).text(), "");
    }
    let all = json!([["a", 0], ["blank", 4096], ["c", 65_536], ["d", 65_536], ["e", 1_572_864]]);
    assert_eq!(listing(&cluster), all);
    assert_eq!(cluster.run("region ls --json").json()["regions"][4]["nodes"], json!(["n2", "n3"]));
    assert_same(cluster.run("region get blank").ok(), &[0; 4096]);

    cluster.run("region create blank 8").fails(1, "blank");
    cluster.run("region create f 8 --on n9").fails(1, "n9");
    cluster.run("region create f 1G").fails(1, "memory");
    cluster.run("region create f/g 8").fails(1, "name");
    cluster.run("region rm absent").fails(1, "absent");
    assert_eq!(listing(&cluster), all);

    cluster.run("region rm blank").ok();
    assert!(!listing(&cluster).as_array().unwrap().contains(&json!(["blank", 4096])));
}

#[test]
fn names_are_text_and_never_terminal_commands() {
    let cluster = Cluster::start(1, "");
    let names = ["two\nlines \u{1b}[2J", "西遊記 chapter 1"];
    for name in names {
        Process::spawn(cluster.command("region create").args([name, "8"])).finish().ok();
    }
    assert_eq!(listing(&cluster), json!([[names[0], 8], [names[1], 8]]));
    let table = cluster.run("region ls").text();
    assert_mentions(&table, names[1]);
    assert!(table.lines().count() == 3 && !table.contains('\u{1b}'), "{table:?}");
}

#[test]
fn files_and_pipes_round_trip() {
    let cluster = Cluster::start(3, "--transport tcp");
    for size in [0, 1, 3 * MIB + 1] {
        let bytes = noise(size as u64, size);
        cluster.write("in", &bytes);
        let put = cluster.run(&format!("region put file{size} in --on n2,n3"));
        assert_eq!(put.text(), "");
        let get = cluster.run(&format!("region get file{size} out"));
        assert_eq!(get.text(), "");
        assert_same(&cluster.read("out"), &bytes);
        if size > 0 {
            assert_mentions(&put.stderr, "over tcp");
            assert_mentions(&get.stderr, "over tcp");
            assert!(!put.stderr.contains('\r'), "a progress bar without a terminal");
        }

        run(piped(&cluster, &format!("region put pipe{size} -"), bytes.clone())).ok();
        assert_same(cluster.run(&format!("region get pipe{size}")).ok(), &bytes);
        assert_same(cluster.run(&format!("region get pipe{size} - --via n3")).ok(), &bytes);
    }
}

#[test]
fn offsets_and_lengths_select_a_range() {
    let cluster = Cluster::start(1, "");
    cluster.write("whole", b"0123456789");
    cluster.write("part", b"abc");
    cluster.run("region put digits whole").ok();
    cluster.run("region put digits part --offset 7").ok();
    cluster.run("region put digits part").ok();
    let get = |flags| cluster.run(&format!("region get digits {flags}"));
    assert_eq!(get("").text(), "abc3456abc");
    assert_eq!(get("--offset 5").text(), "56abc");
    assert_eq!(get("--length 4").text(), "abc3");
    assert_eq!(get("--offset 2 --length 3").text(), "c34");
    assert_eq!(get("--offset 10").text(), "");
    for flags in ["--offset 11", "--length 11", "--offset 18446744073709551615 --length 2"] {
        get(flags).fails(1, "range");
    }
}

#[test]
fn a_failed_put_or_get_changes_nothing() {
    const SIZE: usize = 2 * MIB;
    let cluster = Cluster::start(2, "--memory 4M");
    let bytes = noise(1, SIZE);
    cluster.write("exact", &bytes);
    cluster.write("longer", &noise(2, SIZE + 1));
    cluster.write("vast", &noise(3, 9 * MIB));
    cluster.run("region put kept exact --on n2").ok();

    cluster.run("region put kept longer").fails(1, "fit");
    cluster.run("region put kept exact --offset 1").fails(1, "fit");
    run(piped(&cluster, "region put kept -", noise(2, SIZE + 1))).fails(1, "fit");
    cluster.run("region put new vast").fails(1, "memory");
    cluster.run("region put new absent").fails(1, "absent");
    cluster.run("region put new cluster").fails(1, "directory");
    assert_same(cluster.run("region get kept").ok(), &bytes);
    assert_eq!(listing(&cluster), json!([["kept", SIZE]]));

    cluster.run("region get absent exact").fails(1, "absent");
    cluster.run("region get kept exact --length 3M").fails(1, "range");
    cluster.run("region get kept no/such/folder").fails(1, "no/such");
    assert_same(&cluster.read("exact"), &bytes);
}

/// The most memory that `command` had resident, in bytes.
///
/// `getrusage` won't do: its figure starts from that of the process that forked.
fn peak_memory(mut command: Command) -> usize {
    let process = Process::spawn(&mut command);
    let mut peak = None;
    let look = || {
        let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
        let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = peak.max(field.map(|kib| kib.trim().parse::<usize>().unwrap() * KIB));
        process.has_exited()
    };
    until("the command ending", look, |&ended| ended);
    process.finish().ok();
    peak.expect("the command ended before it was measured")
}

#[test]
fn files_stream_in_little_memory() {
    ["shm", "tcp"].into_iter().for_each(stream_in_little_memory);
}

fn stream_in_little_memory(link: &str) {
    const SIZE: usize = 256 * MIB;
    let cluster = Cluster::start(2, &format!("--transport {link} --memory 512M"));
    File::create(cluster.path("in")).unwrap().set_len(SIZE as u64).unwrap();
    let peaks = [
        peak_memory(cluster.command("region put large in --on n2")),
        peak_memory(piped(&cluster, "region put large -", vec![0; SIZE])),
        peak_memory(cluster.command("region get large out")),
    ];
    assert_eq!(fs::metadata(cluster.path("out")).unwrap().len(), SIZE as u64);
    assert!(peaks.iter().all(|&peak| peak < SIZE / 4), "{link}: {peaks:?}");
}
