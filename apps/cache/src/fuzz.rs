//! What clients and other servers can send, carried out on real partitions.

use yonder_fuzz::Fuzz;

use crate::clock::Now;
use crate::cluster::wire::{self, Job};
use crate::protocol::{Op, Parser, Request, Step, Verb};
use crate::shelf::Shelf;
use crate::store::{Memory, Partition};

const LARGEST_ITEM: usize = 1024;

fn now() -> Now {
    Now::at(1_800_000_000_000_000)
}

fn shelf() -> Shelf {
    let shelf = Shelf::new(1, 4096, LARGEST_ITEM);
    shelf.swap(0, Partition::new(Memory::plain(256 << 10)).ok());
    shelf
}

/// The replies, when the input comes in pieces of `piece` bytes and every request is forwarded.
fn replies(input: &[u8], piece: usize) -> Vec<u8> {
    let (shelf, mut parser, mut out) = (shelf(), Parser::new(LARGEST_ITEM), vec![]);
    let (mut done, mut come) = (0, 0);
    loop {
        let (used, step) = parser.next(&input[done..come]);
        done += used;
        match step {
            Step::Wait if come == input.len() => return out,
            Step::Wait => come = input.len().min(come + piece),
            Step::Keyed(request) => {
                let encoded = wire::encode(&Job { partition: 0, request });
                let job = wire::take_job(&mut &encoded[1..], 1).unwrap();
                assert!(
                    shelf.run(0, &job.request, now(), &mut out).is_some(),
                    "the partition was lost"
                );
                assert!(shelf.used() <= shelf.limit);
            }
            Step::Say(reply) => out.extend(reply),
            Step::Command(command) => out.extend(format!("{command:?}").bytes()),
            Step::Close(reply) => return [&out, reply].concat(),
        }
    }
}

/// How requests are split must not matter, short of a line that is too long to wait for.
fn converse(input: &[u8]) -> bool {
    let whole = replies(input, input.len());
    if input.len() <= 2048 {
        assert_eq!(replies(input, 1), whole);
        assert_eq!(replies(input, 7), whole);
    }
    !whole.is_empty() && !whole.windows(5).any(|word| word == b"ERROR")
}

#[test]
fn text() {
    let seeds = [
        "set a 1 0 2\r\n10\r\nappend a 0 0 1 noreply\r\n0\r\nincr a 5\r\ngets a b a\r\ndecr a 99\r\n",
        "add a 0 9 0\n\r\ncas a 0 0 1 1800000000000000\r\nx\r\ngat 5 a\r\ntouch a -1\r\ndelete a 0\r\n",
        "flush_all 2 noreply\r\nstats items\r\nverbosity 1\r\nversion\r\nquit\r\n",
        "ms YQ== 2 b T9 F3 c k Oab\r\nhi\r\nmg a v s t f h l R30 k\r\nmd a I T3 q\r\nmg a c\r\nme a\r\nmn\r\n",
        "ma n N0 J7 v t\r\nma n MD D2 E5 c\r\nms n 1 MA N5 s\r\n1\r\nms n 1 I C1\r\n2\r\nmd n x\r\nmg m N9\r\n",
    ];
    Fuzz::from(seeds).mutations(3000).most_bytes(4 << 20).run(converse);
}

#[test]
fn binary() {
    let packet = |opcode: u8, extras: &[u8], key: &[u8], value: &[u8]| {
        let len = (extras.len() + key.len() + value.len()) as u8;
        let header = [0x80, opcode, 0, key.len() as u8, extras.len() as u8, 0, 0, 0, 0, 0, 0, len];
        [&header, &[0; 12][..], extras, key, value].concat()
    };
    let set = packet(0x01, &[0; 8], b"k", b"12");
    let others = [
        packet(0x0c, b"", b"k", b""),
        packet(0x19, b"", b"k", b"3"),
        packet(0x05, &[1; 20], b"k", b""),
        packet(0x1d, &[0; 4], b"k", b""),
        packet(0x04, b"", b"k", b""),
        packet(0x08, &[0; 4], b"", b""),
        packet(0x10, b"", b"items", b""),
    ];
    let seeds = others.map(|other| [&set[..], &other, &packet(0x0a, b"", b"", b"")].concat());
    Fuzz::from(seeds).mutations(3000).most_bytes(4 << 20).run(converse);
}

#[test]
fn jobs() {
    let ops = [
        Op::Meta { verb: Verb::Set, flags: b"T5 c" },
        Op::Binary { opcode: 5, opaque: 1, cas: 0, extras: &[1; 20] },
        Op::Count { is_up: true, delta: 1 },
        Op::Flush { date: 1 },
    ];
    let mut seed = vec![];
    for op in ops {
        let request = Request { value: b"1", ..Request::new(b"key", op) };
        wire::append(&mut seed, &Job { partition: 0, request });
    }
    Fuzz::from([seed]).run(|mut input| {
        let (shelf, mut out) = (shelf(), vec![]);
        while let Ok(Job { partition, request }) = wire::take_job(&mut input, 1) {
            assert!(
                shelf.run(partition, &request, now(), &mut out).is_some(),
                "the partition was lost"
            );
            crate::commands::give_up(&request, &mut out);
            out.clear();
        }
        input.is_empty()
    });
}
