"""A service that answers calls, and a caller that finds it by name.

Run inside a cluster: `yonder up -- python calls.py`
"""

from threading import Thread

import yonder


def shout(service: yonder.Service) -> None:
    for request in service:  # Until it is closed.
        request.reply(request.data.upper())


with yonder.embed().serve("shout") as service:
    server = Thread(target=shout, args=(service,))
    server.start()

    # Any client of the same user, on any node, can do this.
    target = yonder.attach().connect("shout")
    for word, expected in [("hello", "HELLO"), ("yonder", "YONDER")]:
        reply = target.call(word.encode()).decode()
        print(f"{word} -> {reply}")
        assert reply == expected

server.join()
