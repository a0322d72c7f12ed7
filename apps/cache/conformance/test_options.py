"""memcached's own options mean the same to `yonder cache serve`."""

from differential.request import largest_value
from wire import Text


def test_limits_and_threads(daemons):
    options = ["-l", "127.0.0.1", "-p", "0", "-m", "96", "-t", "3", "-c", "77", "-I", "2m"]
    with daemons.serve("options", *options) as address, Text(address) as text:
        settings = text.stats("settings")
        expected = dict(maxbytes=96 << 20, num_threads=3, maxconns=77, item_size_max=2 << 20)
        assert {name: int(settings[name]) for name in expected} == expected
        assert address == f"127.0.0.1:{settings['tcpport']}"

        value = b"v" * largest_value(b"k", 0, 2 << 20)
        replies = text.ask(b"ms k %d\r\n%s\r\nmg k v\r\n" % (len(value), value))
        assert replies == b"HD\r\nVA %d\r\n%s\r\n" % (len(value), value)
        replies = text.ask(b"ms k %d\r\n%sv\r\n" % (len(value) + 1, value))
        assert replies == b"SERVER_ERROR object too large for cache\r\n"


def test_a_unix_socket(daemons):
    path = f"{daemons.folder}/memcached"
    with daemons.serve("unix", "-s", path), Text(path) as text:
        assert text.ask(b"ms k 1\r\nx\r\nmg k v\r\n") == b"HD\r\nVA 1\r\nx\r\n"
        assert text.stats("settings")["domain_socket"] == path
