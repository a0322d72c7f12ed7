"""Run inside a cluster: `yonder up -- python log.py`"""

import yonder

with yonder.attach() as client:
    log = client.create_log("ledger", 1 << 20)

    # A reader sees both entries or neither.
    log.commit(["debit 7", "credit 7"])

    reader = client.open_log("ledger").read()
    for entry in reader:
        print(entry.data.decode(), end="\n" if entry.ends_transaction else ", ")

    log.trim(reader.position)
    client.free_log("ledger")
