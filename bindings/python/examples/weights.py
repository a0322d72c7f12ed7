"""A trainer publishes a transformer's weights, and worker processes load them into numpy arrays.

Run inside a cluster: `yonder up -- python weights.py [WIDTH]`
The default width of 768 gives the sizes of GPT-2, about 470 MiB. The values are random.
"""

import json
import math
import multiprocessing
import sys
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

import yonder

WORKERS = 2
Shapes = dict[str, list[int]]
Weights = dict[str, NDArray[np.float32]]


def shapes_of(width: int) -> Shapes:
    layer = {"attention": [3, 1], "projection": [1, 1], "up": [4, 1], "down": [1, 4]}
    return {"tokens": [50257, width], "positions": [1024, width]} | {
        f"layer{number}.{name}": [width * factor for factor in factors]
        for number in range(12)
        for name, factors in layer.items()
    }


def arrays_in(memory: Any, shapes: Shapes) -> Weights:
    """Views of a buffer, end to end. They keep its memory alive."""
    weights, offset = {}, 0
    for name, shape in shapes.items():
        weights[name] = np.frombuffer(memory, np.float32, math.prod(shape), offset).reshape(shape)
        offset += weights[name].nbytes
    return weights


def checksums(weights: Weights) -> dict[str, int]:
    return {name: zlib.crc32(array.data) for name, array in weights.items()}


def load(_worker: int) -> dict[str, int]:
    """This could run in any process, on any node."""
    with yonder.attach() as client:
        record = client.records.get("model/shapes")
        assert record
        region = client.open("model")
        memory = np.empty(region.size, np.uint8)
        region.read_into(0, memory)
        return checksums(arrays_in(memory, json.loads(record.value)))


def main(width: int) -> None:
    shapes, random = shapes_of(width), np.random.default_rng(0)
    with yonder.attach() as client:
        # The weights are made in pool memory, which then becomes a region without a copy.
        buffer = client.buffer(4 * sum(map(math.prod, shapes.values())))
        weights = arrays_in(buffer, shapes)
        for array in weights.values():
            random.random(out=array, dtype=np.float32)
        region = client.publish("model", buffer, tied_to_client=True)
        client.records.put("model/shapes", json.dumps(shapes).encode())

        with multiprocessing.Pool(WORKERS) as pool:
            assert pool.map(load, range(WORKERS)) == [checksums(weights)] * WORKERS
        client.records.delete("model/shapes")
        print(f"{WORKERS} processes loaded {len(weights)} arrays of {region.size >> 20} MiB in all")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 768)
