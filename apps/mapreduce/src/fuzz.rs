//! What a job reads from files, from regions and from its peers.

use std::io::{Cursor, Read};

use yonder_fuzz::Fuzz;

use crate::input::text;
use crate::record;
use crate::task::{BUCKETS, Piece, Published, Task};

#[test]
fn records() {
    let mut seed = Vec::new();
    record::push(&mut seed, b"whale", &vec![1u64, 1 << 40]).unwrap();
    Fuzz::from([seed]).run(|bytes| {
        let Ok((key, value, _)) = record::take::<Vec<u64>>(bytes) else { return false };
        let mut again = Vec::new();
        record::push(&mut again, key, &value).unwrap();
        assert_eq!(record::take(&again).unwrap(), (key, value, &[][..]));
        true
    });
}

#[test]
fn tasks_and_answers() {
    let task = Task::Reduce { pieces: vec![Piece { label: "out.0.1".into(), range: 3..9 }] };
    let answer = Published { label: "out.0.1".into(), lens: vec![0, 7, u64::MAX] };
    Fuzz::from([postcard::to_stdvec(&(task, answer)).unwrap()]).run(|bytes| {
        let Ok(both) = postcard::from_bytes::<(Task, Published)>(bytes) else { return false };
        assert_eq!(both.1.piece(0..2).range.end, both.1.piece(2..BUCKETS).range.start);
        assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&both).unwrap()), Ok(both));
        true
    });
}

#[test]
fn utf16() {
    let seed: Vec<_> = "a 🐳 鯨\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    Fuzz::from([seed]).run(|bytes| {
        // The input straddles the end of the decoder's first step.
        let body = [&b"x\0".repeat((32 << 10) - 3), bytes].concat();
        let marked = Cursor::new([b"\xff\xfe", &body[..]].concat());
        let mut text = String::new();
        let outcome = text::decode("", Box::new(marked)).unwrap().0.read_to_string(&mut text);
        let (units, odd) = body.as_chunks();
        let units: Vec<_> = units.iter().copied().map(u16::from_le_bytes).collect();
        let expected = String::from_utf16(&units).ok().filter(|_| odd.is_empty());
        assert_eq!(outcome.ok().map(|_| text), expected);
        expected.is_some()
    });
}
