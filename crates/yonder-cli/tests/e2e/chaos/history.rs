//! All that the workers noted, and the verdicts on it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use yonder::ErrorKind::{
    self, AlreadyExists, Busy, Conflict, Fenced, NotFound, Stale, TimedOut, Unreachable,
};
use yonder::{ClientId, Error};

use super::journal::{Atomic, Event, Outcome, RECORD, Reader, SECOND, Span, Time, Work};
use super::linearizable::{self, Entry};
use super::tables::TABLES;
use super::worker::TIMEOUT;
use super::world::{Member, WORKERS};
use crate::harness::Kind;

/// How long a call may go on after its deadline, on a machine that may be busy. The longer faults
/// last well beyond this, so a call that waits one out is caught.
const GRACE: Time = 3 * SECOND;

/// `Client::attach` gives a daemon the default timeout, since there is no client yet to set another.
const ATTACH_TIMEOUT: Time = 10 * SECOND;

/// What faults, and races for a name, a move or a record, can explain.
const EXPECTED: [ErrorKind; 8] =
    [Unreachable, TimedOut, Stale, Fenced, NotFound, AlreadyExists, Busy, Conflict];

/// A worker, a kind of call, and its target.
type Duty = (usize, Work, usize);

#[derive(Default)]
pub struct History {
    pub pauses: Vec<(Member, Span)>,
    /// When the machine held up the whole test.
    pub stalls: Vec<Span>,
    spans: Vec<(Duty, Span)>,
    tallies: BTreeMap<Work, Tally>,
    /// When each last began and then succeeded, and its last error.
    duties: BTreeMap<Duty, (Time, Option<Error>)>,
    /// By ticket, with the time of the return.
    atomics: HashMap<u64, (Atomic, Time, Outcome)>,
    /// When `settle` ran, or `fence` returned, and who called it.
    settled: HashMap<ClientId, Vec<(Span, ClientId)>>,
    /// When each client last began an atomic that succeeded, by its table's identity.
    reached: HashMap<(ClientId, u64), Time>,
    grants: Vec<(u64, Span, ClientId)>,
    /// What the caller was told, and how often the call was served.
    calls: HashMap<u64, (Option<Outcome>, u32)>,
    /// What broke a promise. These are gathered, so that one long run shows them all.
    breaches: Vec<String>,
}

#[derive(Default)]
struct Tally {
    done: u64,
    unknown: u64,
    not_done: u64,
    longest: Time,
}

impl History {
    pub fn read(&mut self, worker: usize, journal: &mut Reader) {
        while let Some(event) = journal.next() {
            match event {
                Event::Returned { work, target, span, error } => {
                    self.count((worker, work, target), span, error);
                }
                Event::Began { ticket, atomic } => {
                    self.atomics.insert(ticket, (atomic, Time::MAX, Outcome::Unknown));
                }
                Event::Ended { ticket, at, outcome } => {
                    let (atomic, end, told) = self.atomics.get_mut(&ticket).unwrap();
                    (*end, *told) = (at, outcome);
                    if let Outcome::Done(_) = outcome {
                        let last = self.reached.entry((atomic.client, atomic.word.0)).or_default();
                        *last = atomic.start.max(*last);
                    }
                }
                Event::Settled { client, span } => {
                    self.settled.entry(client).or_default().push((span, client))
                }
                Event::Fenced { client, by, at } => {
                    self.settled
                        .entry(client)
                        .or_default()
                        .push((Span { start: Time::MAX, end: at }, by));
                }
                Event::Granted { client, number, span } => self.grants.push((number, span, client)),
                Event::Called { ticket, outcome } => {
                    self.calls.entry(ticket).or_default().0 = Some(outcome);
                }
                Event::Served { ticket } => self.calls.entry(ticket).or_default().1 += 1,
            }
        }
    }

    fn count(&mut self, duty @ (_, work, _): Duty, span: Span, error: Option<Error>) {
        self.spans.push((duty, span));
        if let Some(error) = error.as_ref().filter(|error| !EXPECTED.contains(&error.kind())) {
            self.breaches.push(format!("{duty:?} gave {error:?}, {span:?}"));
        }
        let (tally, latest) =
            (self.tallies.entry(work).or_default(), self.duties.entry(duty).or_default());
        match &error {
            None => (tally.done, latest.0) = (tally.done + 1, span.start),
            Some(error) if error.may_have_happened() => tally.unknown += 1,
            Some(_) => tally.not_done += 1,
        }
        latest.1 = error.or(latest.1.take());
    }

    /// What some worker has not done with success since then.
    pub fn undone_since(&self, time: Time) -> Vec<Duty> {
        let mut each = Vec::from(
            [Work::Write, Work::Read, Work::Record, Work::Move, Work::Lock].map(|work| (work, 0)),
        );
        each.extend((0..TABLES).flat_map(|table| [(Work::Open, table), (Work::Atomic, table)]));
        each.extend((0..WORKERS.len()).map(|worker| (Work::Call, worker)));
        let duties = (0..WORKERS.len())
            .flat_map(|worker| each.iter().map(move |&(work, target)| (worker, work, target)));
        duties.filter(|duty| self.duties.get(duty).is_none_or(|(start, _)| *start < time)).collect()
    }

    /// The last error of each duty that has not succeeded since then, a line each.
    pub fn errors_since(&self, time: Time) -> String {
        let failing = self.duties.iter().filter(|(_, (start, _))| *start < time);
        failing
            .filter_map(|(duty, (_, error))| Some(format!("{duty:?}: {:?}\n", error.as_ref()?)))
            .collect()
    }

    /// Returns a report, and every broken promise.
    pub fn judge(mut self) -> (String, Vec<String>) {
        self.judge_deadlines();
        let mut report = String::from("call         done  unknown  not done  longest\n");
        for (work, Tally { done, unknown, not_done, longest }) in &self.tallies {
            let (work, longest) = (format!("{work:?}"), *longest as f64 / SECOND as f64);
            writeln!(report, "{work:8} {done:8} {unknown:8} {not_done:9} {longest:6.1} s").unwrap();
        }
        report += &self.judge_atomics();
        self.judge_grants();
        self.judge_holders();
        self.judge_calls();
        (report, self.breaches)
    }

    /// The time in which its worker could not run does not count against a call.
    fn judge_deadlines(&mut self) {
        for &(duty @ (worker, work, _), span) in &self.spans {
            let longest = &mut self.tallies.get_mut(&work).unwrap().longest;
            if span.end - span.start <= GRACE.min(*longest) {
                continue;
            }
            let own = self.pauses.iter().filter(|(member, _)| *member == Member::Worker(worker));
            let idle = own.map(|(_, pause)| pause).chain(&self.stalls);
            let idle =
                idle.map(|idle| idle.end.min(span.end).saturating_sub(idle.start.max(span.start)));
            let took = (span.end - span.start).saturating_sub(idle.sum());
            *longest = took.max(*longest);
            let attaches = work == Work::Start && WORKERS[worker].1 == Kind::Attached;
            if took > GRACE + if attaches { ATTACH_TIMEOUT } else { TIMEOUT.as_micros() as Time } {
                self.breaches.push(format!("{duty:?} took {took} µs, {span:?}"));
            }
        }
    }

    /// Returns a line of the report.
    fn judge_atomics(&mut self) -> String {
        let mut words: HashMap<_, Vec<_>> = HashMap::new();
        for &(Atomic { client, word, op, start, .. }, end, outcome) in self.atomics.values() {
            let (saw, end) = match outcome {
                Outcome::NotDone => continue,
                Outcome::Done(saw) => (Some(saw), end),
                Outcome::Unknown if word == RECORD => (None, Time::MAX),
                Outcome::Unknown => (None, self.end_of_doubt(client, word.0, end)),
            };
            words.entry(word).or_default().push(Entry { op, span: Span { start, end }, saw });
        }
        let mut late = 0;
        for (word, history) in &words {
            match linearizable::check(history) {
                Ok(count) => late += count,
                Err(cause) => {
                    self.breaches.push(format!("word {word:?} is not linearizable: {cause}"))
                }
            }
        }
        let is_settled = |it: &&Entry| it.saw.is_none() && it.span.end < Time::MAX;
        let (count, settled) = (words.len(), words.values().flatten().filter(is_settled).count());
        format!(
            "{count} words; of the atomics in doubt, {late} showed and {settled} were settled\n"
        )
    }

    /// A `settle` covers the calls that had returned before it, and a `fence` covers all. Neither
    /// covers a holder that was expelled, whose table their caller never reaches again.
    fn end_of_doubt(&self, client: ClientId, table: u64, returned: Time) -> Time {
        let covers = |(span, by): &&(Span, ClientId)| {
            span.start >= returned && self.has_reached(*by, table, span.end)
        };
        let spans = self.settled.get(&client).into_iter().flatten();
        spans.filter(covers).map(|(span, _)| span.end).min().unwrap_or(Time::MAX)
    }

    fn has_reached(&self, client: ClientId, table: u64, since: Time) -> bool {
        self.reached.get(&(client, table)).is_some_and(|&last| last >= since)
    }

    /// Fencing numbers never recur, and those of members grow with time. A node that is cut off may
    /// grant low ones after its expulsion, but its clients then never reach the directory again.
    fn judge_grants(&mut self) {
        self.grants.sort_by_key(|&(number, ..)| number);
        let mut latest: Option<(u64, Span)> = None;
        for (index, &(number, span, client)) in self.grants.iter().enumerate() {
            if index > 0 && self.grants[index - 1].0 == number {
                self.breaches.push(format!("fencing number {number} was granted twice"));
            }
            if let Some(lower) = latest.filter(|(_, lower)| span.end < lower.start) {
                self.breaches.push(format!("grants out of order: {lower:?}, {:?}", (number, span)));
            }
            let is_member = self.has_reached(client, RECORD.0, span.start);
            if is_member && latest.is_none_or(|(_, lower)| lower.start < span.start) {
                latest = Some((number, span));
            }
        }
    }

    /// No holder changes a word after a later one has.
    fn judge_holders(&mut self) {
        let mut changes: Vec<_> = (self.atomics.values())
            .filter_map(|(atomic, _, outcome)| match *outcome {
                Outcome::Done(saw) => Some((atomic.word, saw, atomic.grant?, atomic.start)),
                _ => None,
            })
            .collect();
        changes.sort_unstable();
        for (earlier, later) in changes.iter().zip(changes.iter().skip(1)) {
            if earlier.0 == later.0 && earlier.2 > later.2 {
                self.breaches.push(format!("two holders of the lock: {earlier:?}, {later:?}"));
            }
        }
    }

    /// A call is served once if it was answered, never if it was refused, and never twice.
    fn judge_calls(&mut self) {
        for (ticket, &(outcome, served)) in &self.calls {
            let allowed = match outcome {
                Some(Outcome::Done(_)) => 1..=1,
                Some(Outcome::NotDone) => 0..=0,
                Some(Outcome::Unknown) | None => 0..=1,
            };
            if !allowed.contains(&served) {
                self.breaches
                    .push(format!("call {ticket}: {outcome:?}, and served {served} times"));
            }
        }
    }
}

#[test]
fn a_late_low_number_is_a_breach_unless_its_client_is_never_a_member_again() {
    let breaches = |numbers: [u64; 2], last_record: Time| {
        let (mut history, client) = (History::default(), ClientId::from_bytes([1; 16]));
        history.reached.insert((client, RECORD.0), last_record);
        for (number, start) in numbers.into_iter().zip([10, 20]) {
            history.grants.push((number, Span { start, end: start + 1 }, client));
        }
        history.judge_grants();
        history.breaches.len()
    };
    assert_eq!([breaches([1, 2], 30), breaches([2, 1], 15)], [0, 0]);
    assert_eq!([breaches([2, 1], 30), breaches([1, 1], 0)], [1, 1]);
}

#[test]
fn a_doubt_ends_with_settle_unless_its_table_is_never_reached_again() {
    let (mut history, client) = (History::default(), ClientId::from_bytes([1; 16]));
    history.settled.insert(client, vec![(Span { start: 10, end: 20 }, client)]);
    history.reached.extend([((client, 1), 30), ((client, 2), 15)]);
    assert_eq!([1, 2].map(|table| history.end_of_doubt(client, table, 5)), [20, Time::MAX]);
    assert_eq!(history.end_of_doubt(client, 1, 11), Time::MAX);
}
