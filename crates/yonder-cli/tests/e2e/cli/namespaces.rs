//! Nodes on two hosts, which are network namespaces joined by a cable that the test can tap.

use std::path::Path;

use crate::harness::*;

/// Stores a book on the other host and reads it back. Returns whether its text crossed in clear.
fn book_is_readable_on_the_wire(flags: &str, summary: &str) -> bool {
    let network = Network::new();
    let scratch = Scratch::new();
    let yonder = |host: usize, line: &str| {
        let mut command = scratch.program(Path::new("ip"));
        command.args(["netns", "exec", network.name(host)]).arg(binary());
        Process::spawn(
            command.args(line.split_whitespace()).args(["--dir", &format!("host{host}")]),
        )
    };
    let book = book();
    scratch.write("book", &book);
    scratch.run("key new key").ok();

    let [near, far] = Network::ADDRESSES;
    let flags = format!("--transport tcp --key-file key {flags}");
    let n1 = yonder(0, &format!("node --name n1 --listen {near}:0 {flags}"));
    let join = n1.line_after("n1 ready at ");
    let everywhere = format!("--listen 0.0.0.0:0 --advertise {far}");
    let n2 = yonder(1, &format!("node --name n2 {everywhere} --join {join} {flags}"));
    assert_mentions(&n2.line_after("n2 ready at "), far);

    let tap = network.tap();
    for line in ["region put book book --on n2", "region get book copy"] {
        let outcome = yonder(0, line).finish();
        outcome.ok();
        assert_mentions(&outcome.stderr, summary);
    }
    assert_same(&scratch.read("copy"), &book);
    assert_same(yonder(1, "region get book").finish().ok(), &book);

    let wire = tap.captured();
    assert!(wire.len() >= 2 * book.len(), "the tap saw only {} bytes", wire.len());
    // Several markers, as a packet's end may split any one.
    let mut markers = book.chunks_exact(book.len() / 8).map(|part| &part[..32]);
    markers.any(|marker| wire.windows(marker.len()).any(|seen| seen == marker))
}

#[test]
#[ignore = "needs root"]
fn root_sees_no_text_on_the_wire_by_default() {
    assert!(!book_is_readable_on_the_wire("", "over tcp (encrypted) at"));
}

#[test]
#[ignore = "needs root"]
fn root_sees_the_text_when_encryption_is_off() {
    assert!(book_is_readable_on_the_wire("--encryption never", "over tcp at"));
}
