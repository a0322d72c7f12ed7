"""The environment variables that the libraries and the program name in their sources."""

import re
from collections.abc import Iterator
from pathlib import Path

# For the project's own tests, and between a master and the workers that it starts.
_INTERNAL = ("YONDER_TEST_", "YONDER_FUZZ_", "YONDER_ONLY_PROTOCOL_", "YONDER_WORKER_")


def named_in(sources: list[Path]) -> Iterator[str]:
    for path in sources:
        product = re.split(r"#\[cfg\(test\)\]\nmod tests \{", path.read_text())[0]
        for name in re.findall(r'"(YONDER_[A-Z0-9_]+)"', product):
            if not name.startswith(_INTERNAL):
                yield name
