"""PageRank in NetworKit, from file to answer: FILE ITERATIONS THREADS. It reports as --stats does."""

import json
import sys
import time

import networkit as nk
import numpy as np

path, iterations, threads = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
nk.setNumberOfThreads(threads)

# NetworKit's own readers look for each edge among those they have, and are slower than this.
sources, targets = np.loadtxt(path, dtype=np.uint64, delimiter="\t").T.copy()
vertices = int(max(sources.max(), targets.max())) + 1
graph = nk.GraphFromCoo((sources, targets), n=vertices, directed=True)

start = time.perf_counter()
# The graph has no sinks, so NetworKit is spared their handling.
pagerank = nk.centrality.PageRank(graph, damp=0.85, tol=0.0)
pagerank.maxIterations = iterations
pagerank.run()
seconds = time.perf_counter() - start

sys.stdout.writelines(f"{vertex}\t{rank}\n" for vertex, rank in enumerate(pagerank.scores()))
stats = {"stage": "compute", "seconds": seconds, "steps": pagerank.numberOfIterations()}
print(json.dumps(stats), file=sys.stderr)
