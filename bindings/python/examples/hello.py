"""Run inside a cluster: `yonder up -- python hello.py`"""

import yonder

with yonder.attach() as client:
    region = client.create("hello", 4096, on=["n2"])
    region.write(8, b"hello, yonder")
    region.fetch_add(0, 1)

    # Any client of the same user, on any node, can do this.
    other = yonder.embed().open("hello")
    text = other.read(8, 13).decode()
    visits = other.fetch_add(0, 1) + 1
    print(f"{text} ({visits} visits)")

    region.free()
