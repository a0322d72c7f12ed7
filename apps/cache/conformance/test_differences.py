"""Where Yonder means to differ from memcached 1.6.18, which includes later versions' flags."""

import re

import pytest

from wire import CLOSED, Binary, Op, Text, packet

SET = b"ms k 1 F7 T5000 q\r\n5\r\n"


@pytest.fixture
def server(yonder):
    return yonder


@pytest.mark.parametrize(
    ("requests", "replies"),
    [
        (b"ms k 1 E77 c\r\nx\r\nmg k c\r\n", b"HD c77\r\nHD c77\r\n"),
        (b"ms k 1 E77 q\r\nx\r\nms k 1 C76\r\ny\r\nms k 1 C77 E5 c\r\ny\r\n", b"EX\r\nHD c5\r\n"),
        (b"mg k N0 E77 c\r\nmg k N0 E78 c\r\n", b"HD c77 W\r\nHD c77 Z\r\n"),
        (SET + b"md k I E77\r\nmg k c\r\n", b"HD\r\nHD c77 X W\r\n"),
        (b"ma k N0 E77 c\r\nma k E78 c v\r\n", b"HD c77\r\nVA 1 c78\r\n1\r\n"),
        (b"ms k 1 Ex\r\nx\r\n", b"CLIENT_ERROR bad token in command line format\r\n"),
    ],
)
def test_e_chooses_the_cas_value(text, requests, replies):
    assert text.ask(requests) == replies


def test_x_removes_the_value_and_keeps_the_item(text):
    assert text.ask(SET + b"md k x\r\nmg k v\r\nmd absent x\r\n") == b"HD\r\nVA 0\r\n\r\nNF\r\n"
    assert text.ask(SET + b"md k x I\r\nmg k s\r\n") == b"HD\r\nHD s0 X W\r\n"


@pytest.mark.parametrize(("mode", "joined"), [(b"MA", b"xy"), (b"MP", b"yx")])
def test_n_lets_joining_create_the_item(text, mode, joined):
    replies = text.ask(b"ms k 1 %s N5000\r\nx\r\nms k 1 %s N0\r\ny\r\nmg k t v\r\n" % (mode, mode))
    assert re.fullmatch(rb"HD\r\nHD\r\nVA 2 t(5000|49\d\d)\r\n%s\r\n" % joined, replies)


def test_s_gives_the_size_that_was_stored(text):
    assert text.ask(b"ms k 2 s\r\nxy\r\nms k 1 MA s\r\nz\r\n") == b"HD s2\r\nHD s3\r\n"


def test_me_gives_the_seconds_left(text):
    form = rb"ME k exp=(5000|49\d\d) la=\d+ cas=\d+ fetch=no cls=1 size=\d+\r\n"
    assert re.fullmatch(form, text.ask(SET + b"me k\r\n"))


def test_a_key_that_needs_base64_comes_back_in_it(text):
    replies = text.ask(b"ma YQ0KYg== b N0 k\r\nmg YQ0KYg== b k\r\nme YQ0KYg== b\r\n")
    assert replies.startswith(b"HD kYQ0KYg== b\r\n" * 2 + b"ME YQ0KYg== ")


def test_an_item_that_was_just_expired_has_no_time_left(text):
    assert text.ask(SET + b"mg k T-1 t\r\nmg k\r\n") == b"HD t0\r\nEN\r\n"


def test_the_largest_counter_wraps(text):
    assert text.ask(b"ms k 20 q\r\n%d\r\nincr k 2\r\n" % (2**64 - 1)) == b"1\r\n"


def test_ma_sets_the_expiry_of_a_number_that_gets_longer(text):
    assert text.ask(SET + b"ma k D100 T0\r\nmg k t v\r\n") == b"HD\r\nVA 3 t-1\r\n105\r\n"


def test_a_blank_value_is_no_counter(text):
    replies = text.ask(b"ms k 1 q\r\n \r\nincr k 2\r\n")
    assert replies == b"CLIENT_ERROR cannot increment or decrement non-numeric value\r\n"


def test_an_overlong_key_costs_no_earlier_reply(text):
    replies = text.ask(SET + b"mg k v\r\nget k " + b"y" * 251 + b"\r\n")
    assert replies == b"VA 1\r\n5\r\nCLIENT_ERROR bad command line format\r\n"


@pytest.mark.parametrize(
    "line", [b"gat -1 k " + b"y" * 251, b"mg k T-1 O" + b"o" * 32, b"ma k O" + b"o" * 32], ids=len
)
def test_a_refused_request_does_nothing(text, line):
    assert text.ask(SET + line + b"\r\n").startswith(b"CLIENT_ERROR ")
    assert text.ask(b"mg k h v\r\n") == b"VA 1 h0\r\n5\r\n"


def test_counting_checks_the_cas_of_a_large_value(text):
    assert text.ask(b"ms k 600000 q\r\n%s\r\nma k C1\r\n" % bytes(600_000)) == b"EX\r\n"


def test_a_flush_at_a_past_time_is_immediate(text):
    assert text.ask(SET + b"flush_all 1000000000\r\nmg k\r\n") == b"OK\r\nEN\r\n"


@pytest.mark.parametrize("start", [b"gat 0", b"gats 0"])
def test_gat_lines_may_be_long(text, start):
    replies = text.ask(SET + start + (b" " + b"y" * 250) * 200 + b" k\r\n")
    assert re.fullmatch(rb"VALUE k 7 1( \d+)?\r\n5\r\nEND\r\n", replies)


def test_a_get_line_ends_at_4_mib(single):
    key = b" " + b"y" * 249
    with Text(single) as text:
        assert text.ask(b"get" + key * 16_000 + b"\r\n") == b"END\r\n"
        assert text.ask(b"get" + key * 20_000 + b"\r\n").endswith(CLOSED)


def test_commands_that_tune_memcached_are_unknown(single):
    commands = [b"slabs automove 1", b"lru mode flat", b"lru_crawler metadump all", b"watch"]
    commands += [b"shutdown", b"cache_memlimit 128", b"bget k", b"stats cachedump 1 0"]
    commands += [b"stats detail on", b"stats conns", b"stats sizes"]
    with Text(single) as text, Binary(single) as binary:
        assert [line for line in commands if text.ask(line + b"\r\n") != b"ERROR\r\n"] == []
        sasl = packet(Op.SASL_LIST), packet(Op.SASL_AUTH, b"PLAIN", value=b"\0user\0word")
        assert [reply.status for reply in binary.call(*sasl)] == [0x81, 0x81]
