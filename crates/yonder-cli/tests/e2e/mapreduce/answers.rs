//! Known answers, on every link and in every encoding.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::*;

#[test]
fn books_are_counted_over_shm() {
    books_are_counted(Link::Shm);
}

#[test]
fn books_are_counted_over_tcp() {
    books_are_counted(Link::Tcp);
}

#[test]
#[ignore = "needs a verbs device"]
fn books_are_counted_over_verbs() {
    books_are_counted(Link::Verbs);
}

/// Little enough for the emulated guest.
#[test]
#[ignore = "needs a verbs device"]
fn words_are_counted_over_verbs() {
    let (scratch, text) = (Scratch::new(), prose(100 * KIB));
    scratch.write("text", &text);
    let outcome = scratch.run("wordcount text text --workers 2 --transport verbs");
    assert_same(outcome.ok(), &printed(&text, 2));
}

fn books_are_counted(link: Link) {
    // So little memory makes for small splits, of which every worker gets some.
    let cluster = Cluster::start(3, &format!("{} --memory 16M", link.flags()));
    let mut books = public_books();
    books.push((prose(scaled(MIB, 100 * KIB)), None));
    for (book, totals) in books {
        cluster.write("book", &book);
        let wanted = printed(book.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&book), 1);
        for workers in [1, 2, 4] {
            let outcome = cluster.run(&format!("wordcount book --workers {workers}"));
            assert_same(outcome.ok(), &wanted);
            assert_eq!(outcome.stderr, "");
            let text = outcome.text();
            let counts = text.lines().map(|it| it.split_once('\t').unwrap().1.parse::<usize>());
            let found = [counts.map(Result::unwrap).sum(), text.lines().count()];
            assert!(totals.is_none_or(|totals| totals == found), "{found:?}");
        }
    }
    await_no_regions(&cluster);
}

/// Each with the number of its words and of its different ones, as Python's `bytes.split` has them.
fn public_books() -> Vec<(Vec<u8>, Option<[usize; 2]>)> {
    let Some(data) = env::var_os("YONDER_TEST_DATA") else {
        notice("YONDER_TEST_DATA is not set, so only generated text is counted");
        return Vec::new();
    };
    let read = |name| fs::read(Path::new(&data).join("text").join(name)).unwrap();
    vec![
        (read("moby-dick-2701-0.txt"), Some([215_829, 33_584])),
        (read("journey-to-the-west-23962-0.txt"), Some([26_198, 23_517])),
    ]
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn gzip(scratch: &Scratch, bytes: &[u8]) -> Vec<u8> {
    scratch.write("plain", bytes);
    Process::spawn(Command::new("gzip").arg("-c").arg(scratch.path("plain"))).finish().ok().into()
}

#[test]
fn every_form_of_a_text_gives_the_same_counts() {
    let cluster = Cluster::start(1, "--memory 1M");
    let text =
        "Ahab ahab\u{a0}Ahab 鯨\u{3000}🐳\x0bna\u{ef}ve\x0c\u{feff}x\r\n".repeat(3000) + "end";
    let (front, back) = text.as_bytes().split_at(1001);
    let forms = [
        text.clone().into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        utf16(&text, u16::to_le_bytes),
        utf16(&text, u16::to_be_bytes),
        [gzip(&cluster, front), gzip(&cluster, back)].concat(),
        gzip(&cluster, &utf16(&text, u16::to_le_bytes)),
    ];
    for (number, form) in forms.iter().enumerate() {
        cluster.write(&number.to_string(), form);
        let (master, mut pipe) = count_pipe(&cluster, "--workers 2");
        pipe.write_all(form).unwrap();
        drop(pipe);
        assert_same(master.finish().ok(), &printed(text.as_bytes(), 1));
    }
    // Each file has its own mark, and no word runs from one into the next.
    assert_same(cluster.run("wordcount 0 1 2 3 4 5").ok(), &printed(text.as_bytes(), 6));
}

#[test]
fn any_bytes_are_words_and_are_printed_as_they_are() {
    let cluster = Cluster::start(1, "--memory 4M");
    let long = vec![b'x'; 300 * KIB];
    let text =
        [b"caf\xe9 \x85\xa0 \0 \0\0 \x1b[2J ", &noise(1, 200 * KIB)[..], b" ", &long, b" ", &long];
    cluster.write("bytes", &text.concat());
    assert_same(cluster.run("wordcount bytes --workers 2").ok(), &printed(&text.concat(), 1));
}

#[test]
fn broken_text_is_refused() {
    let cluster = Cluster::start(1, "");
    let packed = gzip(&cluster, &prose(50 * KIB));
    let mut damaged = packed.clone();
    damaged[packed.len() / 2] ^= 1;
    for (bytes, cause) in [
        (&b"\xff\xfea\0b"[..], "half a character at byte 4"),
        (b"\xfe\xff\0a\xd8\x3d\0b", "half a character at byte 4"),
        (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        (&packed[..packed.len() / 2], "damaged or cut short"),
        (&damaged, "damaged or cut short"),
    ] {
        cluster.write("broken", bytes);
        let outcome = cluster.run("wordcount broken --workers 1");
        outcome.fails(1, cause);
        assert_mentions(&outcome.stderr, "\"broken\"");
    }
    cluster.write("unmarked", b"a\0b\0");
    let outcome = cluster.run("wordcount unmarked --workers 1");
    assert_eq!(outcome.ok(), b"a\0b\0\t1\n");
    assert_mentions(&outcome.stderr, "looks like UTF-16");
}
