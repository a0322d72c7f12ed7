//! Services, calls and messages. The two sides are always separate processes on different nodes.

mod bad_input;
mod calls;
mod costs;
mod deaths;
mod groups;
mod leavers;
mod messages;
mod names;
mod pressure;
mod return_buffers;
mod waiting;
mod windows;

use std::sync::Arc;
use std::time::Duration;

use yonder::ErrorKind::{NotFound, Unreachable};
use yonder::{Buffer, Client, Message, Service, ServiceOptions, Target};

use crate::harness::*;

/// A deadline that is meant to pass.
const BRIEF: Duration = Duration::from_millis(100);
/// A length that only a long message can have.
const LONG: usize = 100 * KIB + 3;
/// More messages than a sender's share, so that whatever leaks a credit each time runs out.
const BEYOND_A_SHARE: usize = 600;

/// Serves the name "desk" in the test's own process.
fn serve(rig: &Rig) -> Service {
    serve_with(rig, ServiceOptions::named("desk"))
}

fn serve_with(rig: &Rig, options: ServiceOptions) -> Service {
    rig.client.serve_with(&options).unwrap().with_timeout(PATIENCE)
}

/// Runs `script`, which begins with [`dial`], on another node.
fn caller(rig: &Rig, script: Script) -> Actor {
    let mut actor = rig.spawn_apart("n2", script);
    actor.say(intended_route(rig));
    actor
}

/// Connects a [`caller`] to "desk", and asserts that the intended link reaches it.
fn dial(parent: &mut Parent) -> (Client, Target) {
    let client = parent.connect();
    let target = client.connect("desk").unwrap();
    parent.expect(&route(&target));
    (client, target)
}

/// An [`Echo`] named "echo" on another node, and the way to it from the test's own process.
fn echo_apart(rig: &Rig) -> (Echo, Target) {
    let server = Echo::serve("echo", |script| rig.spawn_apart("n2", script));
    let target = rig.client.connect("echo").unwrap();
    assert_route(rig, &target);
    (server, target)
}

#[track_caller]
fn assert_route(rig: &Rig, target: &Target) {
    assert_eq!(route(target), intended_route(rig));
}

/// Asserts that the service to which `target` is bound has ended.
#[track_caller]
fn assert_ended(target: &Target) {
    // The first call may leave before the news has come.
    let first = target.call(b"?").unwrap_err();
    assert!([Unreachable, NotFound].contains(&first.kind()), "{first}");
    refused(target.call(b"?"), NotFound, "ended");
}

fn route(target: &Target) -> String {
    format!("{:?}", (target.link(), target.is_encrypted()))
}

fn intended_route(rig: &Rig) -> String {
    format!("{:?}", (Some(rig.link.kind()), rig.link == Link::Encrypted))
}

/// Items of these lengths. Equal arguments give equal items.
fn items(stream: u64, lens: &[usize]) -> Vec<Vec<u8>> {
    (stream << 16..).zip(lens).map(|(stream, &len)| noise(stream, len)).collect()
}

fn with_items<'a>(message: Message<'a>, items: &'a [Vec<u8>]) -> Message<'a> {
    items.iter().fold(message, |message, item| message.item(item))
}

#[track_caller]
fn assert_items<'a>(actual: impl Iterator<Item = &'a [u8]>, expected: &[Vec<u8>]) {
    let actual: Vec<_> = actual.collect();
    assert_eq!(actual.len(), expected.len(), "the numbers of items differ");
    for (actual, expected) in actual.into_iter().zip(expected) {
        assert_same(actual, expected);
    }
}

/// A buffer that holds `noise(stream, len)`.
fn noisy_buffer(client: &Client, stream: u64, len: usize) -> Arc<Buffer> {
    let mut buffer = client.buffer(len).unwrap();
    buffer.copy_from_slice(&noise(stream, len));
    Arc::new(buffer)
}

/// Waits until no node has a loan or uses pool memory. Connections may stay open.
#[track_caller]
fn assert_no_buffer_left(client: &Client) {
    await_zero("every loan and buffer returning", client, |now| now.loans + now.memory_used);
}

/// Waits until, besides, no node has a service or a caller's connection.
#[track_caller]
fn assert_nothing_left(client: &Client) {
    await_zero("every service and pipe ending", client, |now| now.services + now.pipes);
    assert_no_buffer_left(client);
}
