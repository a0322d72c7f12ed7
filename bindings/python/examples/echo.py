"""An echo service and its caller, which work with those of the other languages.

python echo.py serve NAME        prints `ready`, and echoes calls until it is killed
python echo.py call NAME TEXT    prints the reply
"""

import contextlib
import os
import sys

import yonder

match sys.argv[1:]:
    case ["serve", name]:
        service = yonder.attach().serve(name)
        print("ready", flush=True)
        for request in service:
            if request.is_call:
                with contextlib.suppress(yonder.UnreachableError):  # The caller has gone.
                    request.reply(*request.items)
    case ["call", name, text]:
        sys.stdout.buffer.write(yonder.attach().connect(name).call(os.fsencode(text)) + b"\n")
    case _:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
