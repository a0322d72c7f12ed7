"""A service on asyncio, which has a task for each call and reads a region to answer it.

Run inside a cluster: `yonder up -- python serve_async.py`
"""

import asyncio

import yonder

ROWS = 100
ROW_SIZE = 16


async def answer(request: yonder.Request, table: yonder.Region) -> None:
    with request:  # If this task fails, the caller hears of it at once.
        try:
            row = await table.read_async(int(request.data) * ROW_SIZE, ROW_SIZE)
        except ValueError as cause:  # That includes yonder.OutOfRangeError.
            request.refuse(str(cause))
        else:
            request.reply(row.rstrip())


async def serve(service: yonder.Service, table: yonder.Region) -> None:
    async with asyncio.TaskGroup() as tasks:
        async for request in service:  # Until it is closed.
            tasks.create_task(answer(request, table))


async def ask(target: yonder.Target) -> None:
    """This could run in any process, on any node."""
    replies = await asyncio.gather(*(target.call_async(b"%d" % row) for row in range(ROWS)))
    assert replies == [b"row %d" % row for row in range(ROWS)]
    print(f"{ROWS} calls were in flight at once")
    try:
        await target.call_async(b"%d" % ROWS)
    except yonder.RefusedError as refusal:
        print(refusal)


async def main() -> None:
    with yonder.attach() as client:
        table = await yonder.to_thread(client.create, None, ROWS * ROW_SIZE, on=["n2"])
        rows = ((b"row %d" % row).ljust(ROW_SIZE) for row in range(ROWS))
        await table.write_async(0, b"".join(rows))
        with client.serve("rows") as service:
            server = asyncio.create_task(serve(service, table))
            await ask(yonder.attach(via="n3").connect("rows"))
        await server


asyncio.run(main())
