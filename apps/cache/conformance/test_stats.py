"""`stats` has the fields that Prometheus's memcached_exporter and memcached-tool read."""

import re
import time
from pathlib import Path

import pytest

import servers
from wire import Op, Text, packet

GENERAL = """
    pid uptime time pointer_size threads max_connections curr_connections total_connections
    rejected_connections conn_yields listen_disabled_num accepting_conns bytes_read bytes_written
    cmd_get cmd_set cmd_flush cmd_touch cmd_meta get_hits get_misses get_expired get_flushed
    delete_hits delete_misses incr_hits incr_misses decr_hits decr_misses touch_hits touch_misses
    cas_hits cas_misses cas_badval store_too_large store_no_memory bytes limit_maxbytes curr_items
    total_items evictions reclaimed expired_unfetched evicted_unfetched
"""
SETTINGS = "maxbytes maxconns udpport verbosity num_threads item_size_max"
ITEMS = """
    number age mem_requested evicted evicted_nonzero evicted_time evicted_unfetched
    expired_unfetched outofmemory reclaimed
"""
SLABS = """
    chunk_size chunks_per_page total_pages total_chunks used_chunks free_chunks free_chunks_end
    get_hits cmd_set delete_hits incr_hits decr_hits cas_hits cas_badval touch_hits
"""
# Enough for some to be on each server of a pair.
STORES = b"".join(b"set key%d 0 0 1 noreply\r\nx\r\n" % number for number in range(20))


@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("", GENERAL.split()),
        ("settings", SETTINGS.split()),
        ("items", [f"items:1:{name}" for name in ITEMS.split()]),
        ("slabs", ["active_slabs", "total_malloced", *(f"1:{name}" for name in SLABS.split())]),
    ],
    ids=["general", "settings", "items", "slabs"],
)
def test_fields_are_numbers_in_both_protocols(text, binary, group, names):
    text.ask(STORES)
    *rows, end = binary.call(packet(Op.STAT, group.encode()))
    assert (end.status, end.key, end.value) == (0, b"", b"")
    for stats in [text.stats(group), {row.key.decode(): row.value.decode() for row in rows}]:
        assert [name for name in names if not stats.get(name, "").isdigit()] == []


def test_other_fields_have_their_form(text):
    stats, settings = text.stats(), text.stats("settings")
    assert text.ask(b"version\r\n") == f"VERSION {stats['version']}\r\n".encode()
    assert re.fullmatch(r"\d+\.\d{6}", stats["rusage_user"])
    assert re.fullmatch(r"\d+\.\d{6}", stats["rusage_system"])
    assert abs(int(stats["time"]) - time.time()) < 60
    assert (settings["evictions"], settings["cas_enabled"]) == ("on", "yes")
    assert settings["maxbytes"] == stats["limit_maxbytes"]


@pytest.mark.parametrize("protocol", ["text", "binary"])
def test_reset_clears_counters_and_keeps_items(text, binary, protocol):
    text.ask(STORES + b"".join(b"get key%d\r\n" % number for number in range(40)))
    names = ["cmd_set", "cmd_get", "get_hits", "get_misses", "total_items"]
    before = text.stats()
    assert all(int(before[name]) > 0 for name in names)
    if protocol == "text":
        assert text.ask(b"stats reset\r\n") == b"RESET\r\n"
    else:
        assert [reply.status for reply in binary.call(packet(Op.STAT, b"reset"))] == [0]
    after = text.stats()
    assert {name: after[name] for name in names} == dict.fromkeys(names, "0")
    assert int(after["curr_items"]) > 0
    assert text.ask(b"mg key0 v\r\n") == b"VA 1\r\nx\r\n"


def test_memcached_tool_shows_a_slab_class(server, text):
    text.ask(STORES)
    tool = Path(servers.tool("memcached")).parents[1] / "share/memcached/scripts/memcached-tool"
    assert re.search(r"^ +1 +[\d.]+[BK] +\d+s +[1-9]", servers.run("perl", tool, server), re.M)
    assert re.search(r" curr_items +[1-9]", servers.run("perl", tool, server, "stats"))


def test_gauges_follow_items_connections_and_traffic(daemons):
    with daemons.serve("gauges", "--listen=127.0.0.1:0") as address, Text(address) as text:

        def stat(name):
            return int(text.stats()[name])

        assert (stat("curr_items"), stat("bytes"), stat("curr_connections")) == (0, 0, 1)
        with Text(address) as second:
            second.ask(b"set a 0 0 5000\r\n%s\r\nset b 0 0 0\r\n\r\nget a\r\n" % bytes(5000))
            assert (stat("curr_items"), stat("curr_connections")) == (2, 2)
        assert text.stats("items")["items:1:number"] == "2"
        assert 5000 < stat("bytes") < 10_000
        assert min(stat("bytes_read"), stat("bytes_written")) > 5000
        servers.wait_until(lambda: stat("curr_connections") == 1, "the connection to be uncounted")
        assert stat("total_connections") == 2
        text.ask(b"set c 0 0 2000000\r\n%s\r\n" % bytes(2_000_000))
        assert stat("store_too_large") == 1
        text.ask(b"delete a\r\ndelete b\r\n")
        assert (stat("curr_items"), stat("bytes"), stat("total_items")) == (0, 0, 2)


def test_the_partition_map_says_where_a_key_is_stored(pair, running_pair):
    owners = servers.owners(pair)
    assert len(owners) == 128
    assert set(owners) == set(running_pair)
    for owner in running_pair:
        keys = (b"mapped%d" % number for number in range(1000))
        key = next(key for key in keys if owners[servers.partition_of(key)] == owner)
        with Text(pair) as text, Text(owner) as direct:
            before = int(direct.stats()["total_items"])
            assert text.ask(b"set %s 0 0 1\r\nx\r\n" % key) == b"STORED\r\n"
            assert int(direct.stats()["total_items"]) == before + 1
