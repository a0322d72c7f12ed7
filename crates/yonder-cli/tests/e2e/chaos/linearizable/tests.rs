//! The checker rejects each kind of bad history, and agrees with a search of every order.

use fastrand::Rng;

use super::Op::{Add, Read, Swap};
use super::*;
use crate::harness::rng;

const OPEN: Time = Time::MAX;

fn saw(op: Op, start: Time, end: Time, value: u64) -> Entry {
    Entry { op, span: Span { start, end }, saw: Some(value) }
}

fn unknown(op: Op, start: Time, end: Time) -> Entry {
    Entry { op, span: Span { start, end }, saw: None }
}

#[test]
fn good_histories_pass() {
    assert_eq!(check(&[saw(Add(1), 0, 9, 2), saw(Add(2), 1, 2, 0), saw(Read, 3, 4, 2)]), Ok(0));
    assert_eq!(check(&[unknown(Add(1), 0, OPEN), saw(Read, 5, 6, 0)]), Ok(0));
    assert_eq!(check(&[unknown(Add(1), 0, OPEN), saw(Read, 5, 6, 0), saw(Read, 7, 8, 1)]), Ok(1));
    let swap = unknown(Swap { expected: 4, new: 6 }, 0, 3);
    assert_eq!(
        check(&[swap, unknown(Add(1), 0, 3), unknown(Add(4), 1, 3), saw(Read, 8, 9, 7)]),
        Ok(3)
    );
}

#[test]
fn bad_histories_are_rejected() {
    let swap = |new| Swap { expected: 0, new };
    let histories: [(&str, &[Entry]); 10] = [
        ("a lost update", &[saw(Add(1), 0, 5, 0), saw(Add(2), 0, 5, 0)]),
        ("two winners", &[saw(swap(1), 0, 5, 0), saw(swap(2), 0, 5, 0)]),
        ("a stale read", &[saw(Add(1), 0, 1, 0), saw(Read, 2, 3, 0)]),
        ("a read of the future", &[saw(Read, 0, 1, 1), saw(Add(1), 2, 3, 0)]),
        ("a repeated add", &[saw(Add(1), 0, 1, 0), saw(Read, 2, 3, 2)]),
        ("a refused add that shows", &[saw(Read, 0, 1, 0), saw(Read, 2, 3, 1)]),
        ("an unknown add twice", &[unknown(Add(1), 0, OPEN), saw(Read, 2, 3, 2)]),
        ("an unknown add too early", &[saw(Read, 0, 1, 1), unknown(Add(1), 2, OPEN)]),
        ("an add after settling", &[unknown(Add(1), 0, 1), saw(Read, 2, 3, 0), saw(Read, 4, 5, 1)]),
        ("an add undone", &[unknown(Add(1), 0, OPEN), saw(Read, 2, 3, 1), saw(Read, 4, 5, 0)]),
    ];
    for (what, history) in histories {
        assert!(check(history).is_err(), "{what} passed");
    }
}

/// The definition: some order of all known operations, and any unknown ones, fits values and times.
fn has_legal_order(rest: &[Entry], value: u64, now: Time) -> bool {
    rest.iter().all(|entry| entry.saw.is_none())
        || rest.iter().enumerate().any(|(index, Entry { op, span, saw })| {
            let others = || [&rest[..index], &rest[index + 1..]].concat();
            saw.is_none_or(|saw| saw == value)
                && span.end >= now
                && has_legal_order(&others(), op.apply(value), now.max(span.start))
        })
}

/// A true history of six operations, with up to two details falsified.
fn random_history(rng: &mut Rng) -> Vec<Entry> {
    let (mut history, mut values) = (vec![], vec![0]);
    for index in 0..6 {
        let (value, step, moment) = (values[index], 1 << index, 10 + 3 * index as Time);
        let expected = values[rng.usize(index.saturating_sub(1)..=index)];
        let op = [Read, Add(step), Swap { expected, new: expected + step }][rng.usize(..3)];
        let span = Span { start: moment - rng.u64(..8), end: moment + rng.u64(..8) };
        let saw = (rng.u8(..3) > 0).then_some(value);
        values.push(if saw.is_some() || rng.bool() { op.apply(value) } else { value });
        history.push(Entry { op, span, saw });
    }
    for _ in 0..rng.u8(..3) {
        let (index, start) = (rng.usize(..history.len()), rng.u64(..35));
        match rng.u8(..3) {
            0 => history[index].saw = Some(values[rng.usize(..values.len())]),
            1 => history[index].span = Span { start, end: start + rng.u64(..5) },
            _ => drop(history.remove(index)),
        }
    }
    history
}

#[test]
fn it_agrees_with_a_search_of_every_order() {
    let (mut rng, mut verdicts) = (rng(1), [0; 2]);
    for _ in 0..20_000 {
        let history = random_history(&mut rng);
        let is_legal = has_legal_order(&history, 0, 0);
        assert_eq!(check(&history).is_ok(), is_legal, "{history:#?}");
        verdicts[usize::from(is_legal)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 4000), "too few of one kind: {verdicts:?}");
}
