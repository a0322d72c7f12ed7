"""Run inside a cluster, once `yonder store serve` is ready: `python store.py`"""

import asyncio

import yonder


async def look_up(store: yonder.Store, countries: list[str]) -> list[bytes | None]:
    return await asyncio.gather(*map(store.get_async, countries))


with yonder.attach() as client, client.store() as store:
    store["norway"] = "Oslo"

    # These share their round trips and their wait for the disk.
    store.put_many({"peru": "Lima", "kenya": "Nairobi"})
    assert asyncio.run(look_up(store, ["peru", "atlantis"])) == [b"Lima", None]

    print(f"{store['norway'].decode()}, and {store.delete_many(['peru', 'kenya'])} deleted")
