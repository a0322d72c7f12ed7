"""PageRank in NetworKit, from file to answer: FILE ITERATIONS THREADS. It reports like --stats."""

import json
import sys
import time

import networkit as nk

path, iterations, threads = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
nk.setNumberOfThreads(threads)

# This is quicker than EdgeListReader, and than GraphFromCoo on numpy's arrays.
graph = nk.graphio.SNAPGraphReader(directed=True, remapNodes=False).read(path)

start = time.perf_counter()
# The graph has no sinks, so NetworKit is spared their handling.
pagerank = nk.centrality.PageRank(graph, damp=0.85, tol=0.0)
pagerank.maxIterations = iterations
pagerank.run()
seconds = time.perf_counter() - start

sys.stdout.writelines(f"{vertex}\t{rank}\n" for vertex, rank in enumerate(pagerank.scores()))
stats = {"stage": "compute", "seconds": seconds, "steps": pagerank.numberOfIterations()}
print(json.dumps(stats), file=sys.stderr)
