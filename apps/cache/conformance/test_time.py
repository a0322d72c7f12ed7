"""Expiry and delayed flushes. A slow machine makes these tests weaker, but cannot fail them."""

import struct
import time

import pytest

from servers import at_once
from wire import Binary, Op, Text, packet

DELAY_S = 2
MONTH_S = 30 * 86400


def present(text, keys):
    return {key for key in keys if text.ask(b"mg %s\r\n" % key).startswith(b"HD")}


def await_the_end(text, keys, start):
    """The keys, given DELAY_S since `start`, must end then, by a clock of whole seconds."""
    earliest, latest = start + DELAY_S - 1, time.time() + DELAY_S + 1
    left = set(keys)
    while left:
        asked = time.time()
        left, before = present(text, keys), left
        assert left <= before, "an item came back"
        assert left == set(keys) or time.time() >= earliest, f"only {left} lasted"
        assert not left or asked <= latest, f"{left} lasted too long"
        time.sleep(0.05)


def check_expiry(address):
    start = time.time()
    forever = b"set KEY 0 0 1\r\n1\r\n"
    brief = b"set KEY 0 %d 1\r\n1\r\n" % DELAY_S
    ending = {
        b"set": brief,
        b"absolute": b"set KEY 0 %d 1\r\n1\r\n" % (int(start) + DELAY_S),
        b"append": brief + b"append KEY 0 0 1\r\n1\r\n",
        b"incr": brief + b"incr KEY 100\r\n",
        b"touch": forever + b"touch KEY %d\r\n" % DELAY_S,
        b"gat": forever + b"gat %d KEY\r\n" % DELAY_S,
        b"ms": b"ms KEY 1 T%d\r\n1\r\n" % DELAY_S,
        b"mg": b"mg KEY N%d\r\n" % DELAY_S,
        b"md": forever + b"md KEY I T%d\r\n" % DELAY_S,
        b"ma": b"ma KEY N%d\r\n" % DELAY_S,
    }
    lasting = {b"forever": forever, b"replaced": brief + forever}
    with Text(address) as text, Binary(address) as binary:
        text.ask(b"".join(data.replace(b"KEY", key) for key, data in (ending | lasting).items()))
        saved = text.ask(brief.replace(b"KEY", b"saved") + b"touch saved 0\r\n")
        binary.call(packet(Op.SET, b"binary", struct.pack(">II", 0, DELAY_S)))
        keys = {*ending, b"binary"}
        await_the_end(text, keys, start)
        assert present(text, lasting) == set(lasting)
        assert bool(present(text, [b"saved"])) == saved.endswith(b"TOUCHED\r\n")
        assert text.ask(b"incr set 1\r\nadd ms 0 0 1\r\n1\r\n") == b"NOT_FOUND\r\nSTORED\r\n"


def test_items_expire_on_time(single, pair):
    at_once(check_expiry, single, pair)


def check_delayed_flush(address):
    keys = [b"key%d" % number for number in range(12)]
    stores = [b"set %s 0 0 1 noreply\r\nx\r\n" % key for key in keys]
    with Text(address) as text:
        start = time.time()
        assert text.ask(b"".join(stores) + b"flush_all %d\r\n" % DELAY_S) == b"OK\r\n"
        text.ask(b"set meanwhile 0 0 1\r\nx\r\n")
        if time.time() < start + DELAY_S - 1:
            keys.append(b"meanwhile")
        await_the_end(text, keys, start)
        assert text.ask(b"add key0 0 0 1\r\ny\r\nmg key0 v\r\n") == b"STORED\r\nVA 1\r\ny\r\n"


def test_a_delayed_flush_takes_all_that_was_stored_until_then(single, pair):
    at_once(check_delayed_flush, single, pair)


def test_a_delayed_flush_brings_nothing_back(yonder):
    with Text(yonder) as text:
        replies = text.ask(b"set k 0 0 1\r\nx\r\nflush_all\r\nflush_all 5000\r\nget k\r\n")
    assert replies == b"STORED\r\nOK\r\nOK\r\nEND\r\n"


def test_a_binary_flush_can_be_delayed(binary):
    flush = packet(Op.FLUSH, extras=struct.pack(">I", 5000))
    replies = binary.call(packet(Op.SET, b"k", bytes(8), b"x"), flush, packet(Op.GET, b"k"))
    assert [(reply.status, reply.value) for reply in replies] == [(0, b""), (0, b""), (0, b"x")]


@pytest.mark.parametrize(
    ("expiry", "reply"), [(0, b"HD t-1\r\n"), (-1, b"EN\r\n"), (MONTH_S + 1, b"EN\r\n")]
)
def test_zero_is_never_and_the_past_has_expired(text, expiry, reply):
    assert text.ask(b"set k 0 %d 1\r\nx\r\nmg k t\r\n" % expiry) == b"STORED\r\n" + reply


def test_up_to_30_days_is_relative_and_more_is_absolute(text):
    for expiry, left in [(MONTH_S, MONTH_S), (int(time.time()) + 5000, 5000)]:
        reply = text.ask(b"set k 0 %d 1 noreply\r\nx\r\nmg k t\r\n" % expiry)
        assert left - 60 < int(reply.removeprefix(b"HD t")) <= left + 2
