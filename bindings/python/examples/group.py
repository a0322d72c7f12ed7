"""Three members of a group: a message to all, a call to any, a call to all, and a multicast.

Run inside a cluster: `yonder up -- python group.py`
"""

from threading import Thread

import yonder


def member(service: yonder.Service, number: int) -> None:
    """A message sets the factor, and a call asks for `number` times the factor."""
    factor = 0
    for request in service:
        if request.is_call:
            request.reply(bytes([number * factor]))
        else:
            factor = request.data[0]


with yonder.attach() as client:
    for number in 1, 2, 3:
        Thread(target=member, args=(client.serve("scalers", group=True), number)).start()
    group = yonder.embed().connect("scalers")

    assert list(group.send_all(bytes([10])).values()) == [None] * 3
    one = group.call(b"?")

    # Each member has its own reply or exception, so one failure doesn't hide the others' replies.
    replies = set(group.call_all(b"?").values())
    assert replies == {bytes([10]), bytes([20]), bytes([30])} and one in replies

    # A multicast goes to any list of targets, in a group or not.
    two = set(yonder.multicast(group.members()[:2], b"?"))
    assert len(two) == 2 and two < replies
    print(f"any: {one!r}, all: {replies}, two of them: {two}")
