"""What particular clients rely on, with the replies spelt out."""

import struct

import pytest

from wire import CLOSED, Op, packet

TOO_LARGE = b"1048576\r\n" + b"v" * (1 << 20) + b"\r\n"
# Enough for some to be on each server of a pair.
KEYS = [b"key%d" % number for number in range(20)]


def hit(key, value, flags=0):
    return b"VALUE %s %d %d\r\n%s\r\n" % (key, flags, len(value), value)


def cas_of(text, key):
    return int(text.ask(b"gets %s\r\n" % key).split()[4])


def test_noreply_silences_every_outcome(text):
    silent = [
        b"set k 0 0 1 noreply\r\nx\r\n",
        b"add k 0 0 1 noreply\r\ny\r\n",
        b"cas k 0 0 1 0 noreply\r\ny\r\n",
        b"incr k 1 noreply\r\n",
        b"touch absent 0 noreply\r\n",
        b"delete absent noreply\r\n",
        b"set large 0 0 " + TOO_LARGE.replace(b"\r\n", b" noreply\r\n", 1),
    ]
    assert text.ask(b"".join(silent) + b"get k\r\n") == hit(b"k", b"x") + b"END\r\n"


def test_pipelined_requests_keep_their_order(text):
    steps = [(key, b"%d" % turn) for turn in range(10) for key in KEYS]
    requests = (b"set %s 0 0 1 noreply\r\n%s\r\nget %s\r\n" % (*step, step[0]) for step in steps)
    assert text.ask(b"".join(requests)) == b"".join(hit(*step) + b"END\r\n" for step in steps)


def test_an_oversized_set_removes_the_old_value_and_stays_connected(text):
    replies = text.ask(b"set k 0 0 1\r\nx\r\nset k 0 0 " + TOO_LARGE + b"get k\r\n")
    assert replies == b"STORED\r\nSERVER_ERROR object too large for cache\r\nEND\r\n"


@pytest.mark.parametrize("verb", [b"append", b"prepend"])
def test_joining_keeps_flags_and_expiry(text, verb):
    assert text.ask(b"set k 7 5000 1\r\nx\r\n%s k 9 -1 1\r\nx\r\n" % verb) == b"STORED\r\n" * 2
    _, flags, lifetime, value = text.ask(b"mg k f t v\r\n").rsplit(maxsplit=3)
    assert (flags, value) == (b"f7", b"xx")
    assert 4900 < int(lifetime[1:]) <= 5000


def test_flags_keep_all_32_bits_until_a_set_replaces_them(text):
    for flags in [2**32 - 1, 0, 2**31]:
        replies = text.ask(b"set k %d 0 1\r\nx\r\nget k\r\n" % flags)
        assert replies == b"STORED\r\n" + hit(b"k", b"x", flags) + b"END\r\n"


def test_cas_tells_a_change_from_a_miss(text):
    assert text.ask(b"set k 0 0 1\r\nx\r\n") == b"STORED\r\n"
    first = cas_of(text, b"k")
    swap = b"cas k 0 0 1 %d\r\ny\r\n" % first
    assert text.ask(swap * 2) == b"STORED\r\nEXISTS\r\n"
    assert 0 < first < cas_of(text, b"k") < 2**53
    assert text.ask(b"delete k\r\n" + swap) == b"DELETED\r\nNOT_FOUND\r\n"
    assert text.ask(b"set k 0 0 1\r\nx\r\n" + swap) == b"STORED\r\nEXISTS\r\n"


@pytest.mark.parametrize(
    ("value", "command", "reply"),
    [
        (b"2", b"incr k %d" % (2**64 - 1), b"1"),
        (b"0", b"incr k %d" % (2**64 - 1), b"%d" % (2**64 - 1)),
        (b"2", b"decr k 3", b"0"),
        (b"2", b"incr absent 1\r\nget absent", b"NOT_FOUND\r\nEND"),
        (b"x", b"incr k 1", b"CLIENT_ERROR cannot increment or decrement non-numeric value"),
        (b"2", b"incr k -1", b"CLIENT_ERROR invalid numeric delta argument"),
    ],
)
def test_counters_are_unsigned_64_bit_numbers(text, value, command, reply):
    assert text.ask(b"set k 0 0 1 noreply\r\n%s\r\n%s\r\n" % (value, command)) == reply + b"\r\n"


@pytest.mark.parametrize("value", [b"", b"\r\n", b"END\r\nget k\r\n", bytes(range(256))], ids=len)
def test_the_byte_count_alone_ends_a_value(text, value):
    replies = text.ask(b"set k 0 0 %d\n%s\r\nget k\n" % (len(value), value))
    assert replies == b"STORED\r\n" + hit(b"k", value) + b"END\r\n"


def test_a_long_get_answers_duplicates_in_order(text):
    text.ask(b"".join(b"set %s 0 0 1 noreply\r\nx\r\n" % key for key in KEYS))
    replies = text.ask(b"get " + b" ".join([*KEYS, b"y" * 250] * 200) + b"\r\n")
    assert replies == b"".join(hit(key, b"x") for key in KEYS) * 200 + b"END\r\n"


def test_a_line_without_end_closes_the_connection(text):
    text.LAST = b""
    assert text.ask(b"set " + b"y" * 40_000) == CLOSED


def test_keys_may_hold_control_bytes_and_be_250_long(text):
    usable = bytes(byte for byte in range(256) if byte not in b"\0\n ")
    for key in [usable[:250], usable[-250:]]:
        replies = text.ask(b"set %s 0 0 1\r\nx\r\nget %s\r\n" % (key, key))
        assert replies == b"STORED\r\n" + hit(key, b"x") + b"END\r\n"
    assert text.ask(b"get %s\r\n" % usable[:251]) == b"CLIENT_ERROR bad command line format\r\n"


def test_quiet_meta_commands_with_base64_keys(text):
    key = b"YSBi"
    requests = (
        b"ms %s 1 b F3 T0 MS q\r\n4\r\nma %s b q D2\r\nmg absent v q\r\nmg %s v f b k q s\r\n"
    )
    replies = text.ask(
        requests % (key, key, key) + b"md %s b q\r\nmg %s b v\r\nmn\r\n" % (key, key)
    )
    assert replies == b"VA 1 f3 kYSBi b s1\r\n6\r\nEN\r\nMN\r\n"


def test_a_binary_counter_starts_at_its_initial_value(binary):
    create, refuse = (struct.pack(">QQI", 5, 100, lifetime) for lifetime in [0, 0xFFFF_FFFF])
    replies = binary.call(*(packet(Op.INCR, b"k", extras) for extras in [refuse, create, refuse]))
    assert [reply.status for reply in replies] == [1, 0, 0]
    assert [int.from_bytes(reply.value) for reply in replies[1:]] == [100, 105]


def test_odd_forms_are_accepted(text):
    store = b"set k 0 0 1 noreply\r\nx\r\n"
    assert text.ask(store + b"delete k 0\r\n") == b"DELETED\r\n"
    assert text.ask(store + b"delete k 0 noreply\r\nget k\r\n") == b"END\r\n"
    assert text.ask(store + b"flush_all 0 noreply\r\nget k\r\n") == b"END\r\n"
    assert text.ask(store + b"gat 100 k\r\n") == hit(b"k", b"x") + b"END\r\n"
    assert text.ask(b"version\r\n").startswith(b"VERSION 1.6.")
