"""A short message of two items, then a long one whose items land where the receiver wants them.

Run inside a cluster: `yonder up -- python messages.py`
"""

from concurrent.futures import ThreadPoolExecutor

import yonder

FRAME_SIZE = 4 << 20


def send() -> None:
    with yonder.attach() as client:
        target = client.connect("frames")
        target.send(b"camera", b"north gate")

        # The receiver pulls straight from a pool buffer, which is free again when `send` returns.
        frame = client.buffer(FRAME_SIZE)
        memoryview(frame)[:] = b"\x7f" * FRAME_SIZE
        target.send(b"frame 1", frame)


with yonder.embed().serve("frames") as service, ThreadPoolExecutor() as threads:
    sender = threads.submit(send)

    # One sender's messages arrive in order, each of them whole.
    assert service.receive().items == [b"camera", b"north gate"]

    # Item i lands at the start of window i.
    title, frame = bytearray(64), bytearray(FRAME_SIZE)
    long = service.receive_into(title, frame)
    assert title[: long.lens[0]] == b"frame 1"
    assert frame.count(0x7F) == FRAME_SIZE
    print(f"{long.tenant} sent a short message, then a long one with items of {long.lens} bytes")

    sender.result()
