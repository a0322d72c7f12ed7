// Four clients work in steps. In each, all write their own byte, and then all read every byte.
// Run inside a cluster: yonder up -- ./barrier-cpp
#include <cassert>
#include <cstdio>
#include <thread>
#include <yonder.hpp>

constexpr int parties = 4, steps = 10;

// This could run in any process, on any node.
static void work(int place) {
    const auto client = yonder::attach();
    const auto barrier = client.barrier("step", parties);
    const auto board = client.open("board");
    std::vector<uint8_t> seen(parties);
    for (uint8_t step = 1; step <= steps; step++) {
        board.store(place, step);
        barrier.wait();  // All have written.
        board.read(0, seen);
        assert(seen == std::vector<uint8_t>(parties, step));
        barrier.wait();  // All have read.
    }
}

int main() {
    yonder::RegionOptions options;
    options.tied_to_client = true;
    auto board = yonder::attach().create("board", parties, options);

    std::thread workers[parties];
    for (int place = 0; place < parties; place++) {
        workers[place] = std::thread(work, place);
    }
    for (auto &worker : workers) {
        worker.join();
    }

    std::printf("%d clients kept in step %d times\n", parties, steps);
    board.free();
}
