// Times one hash table of 8-byte keys and 128-byte values, for ./containers. It prints nanoseconds
// for each insertion and each lookup, or as `receive`, for each lookup once all pages have come.
//
//   containers ordinary|send|receive ENTRIES
#include <cstdio>
#include <yonder.hpp>

using namespace std::chrono_literals;
using Value = std::array<uint64_t, 16>;
using Table = yonder::UnorderedMap<uint64_t, Value>;

// Distinct for each number, and scattered.
static uint64_t key_of(uint64_t number) {
    number *= 0x9e3779b97f4a7c15;
    return number ^ (number >> 32);
}

template <class Step>
static void print_time(uint64_t count, Step step) {
    const auto start = std::chrono::steady_clock::now();
    for (uint64_t i = 0; i < count; i++) {
        step(i);
    }
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    std::printf("%f ", took.count() / static_cast<double>(count));
}

template <class Map>
static void time_insertions(Map &map, uint64_t entries) {
    print_time(entries, [&](uint64_t i) { map.try_emplace(key_of(i), Value{i}); });
}

// In another order than that of the insertions, which the processor would foresee.
template <class Map>
static void time_lookups(const Map &map, uint64_t entries) {
    print_time(3 * entries, [&](uint64_t i) {
        const uint64_t number = key_of(i) % entries;
        if (map.at(key_of(number))[0] != number) {
            throw std::logic_error("an entry is wrong");
        }
    });
}

static void send_table(uint64_t entries) {
    auto table = yonder::attach().arena().create<Table>("table", entries * 256 + (1 << 20));
    time_insertions(*table, entries);
    time_lookups(*table, entries);
    table.connect("bench");
    table.transfer().wait();
}

static void receive_table(uint64_t entries) {
    const auto inbox = yonder::attach({"", "n2"}).arena().inbox("bench");
    std::puts("ready");
    std::fflush(stdout);
    const auto table = inbox.receive_as<Table>(10min);
    table.segment().finish_migration();
    // The source frees its pages meanwhile, which takes a core.
    std::getchar();
    time_lookups(*table, entries);
}

int main(int count, char **arguments) {
    const std::string role = count == 3 ? arguments[1] : "";
    if (role == "ordinary") {
        std::unordered_map<uint64_t, Value> table;
        time_insertions(table, std::stoull(arguments[2]));
        time_lookups(table, std::stoull(arguments[2]));
    } else if (role == "send" || role == "receive") {
        (role == "send" ? send_table : receive_table)(std::stoull(arguments[2]));
    } else {
        std::fputs("usage: containers ordinary|send|receive ENTRIES\n", stderr);
        return 2;
    }
    std::puts("");
}
