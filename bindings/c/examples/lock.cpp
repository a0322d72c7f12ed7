// Four clients add to a counter with plain reads and writes, under a lock.
// Run inside a cluster: yonder up -- ./lock-cpp
#include <cinttypes>
#include <cstdio>
#include <thread>
#include <yonder.hpp>

constexpr int clients = 4, turns = 250;

// This could run in any process, on any node.
static void work() {
    const auto client = yonder::attach();
    const auto lock = client.lock("total");
    const auto total = client.open("total");
    for (int turn = 0; turn < turns; turn++) {
        const auto guard = lock.acquire();
        if (guard.dead_holder()) {
            // It can write no more, so this is the place to mend what it left half done.
            std::fputs("a client died with the lock\n", stderr);
        }
        total.store(0, total.load<uint64_t>(0) + 1);
    }
}

int main() {
    yonder::RegionOptions options;
    options.tied_to_client = true;
    auto total = yonder::attach().create("total", 8, options);

    std::thread workers[clients];
    for (auto &worker : workers) {
        worker = std::thread(work);
    }
    for (auto &worker : workers) {
        worker.join();
    }

    std::printf("%d clients counted to %" PRIu64 "\n", clients, total.load<uint64_t>(0));
    total.free();
}
