// As measure.rs.
#include <cassert>
#include <cstdio>
#include <yonder.hpp>

template <class Step>
static void time(long count, Step step) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point start;
    for (const long round : {count / 10, count}) {
        start = Clock::now();
        for (long i = 0; i < round; i++) {
            step();
        }
    }
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    std::printf("%f\n", elapsed.count() / static_cast<double>(count));
}

int main(int given, char **arguments) {
    assert(given == 5);
    const auto client = yonder::attach();
    auto buffer = client.buffer(std::stoul(arguments[2]));
    const yonder::MutableBytes bytes = buffer;
    const long count = std::stol(arguments[3]);
    if (std::string_view(arguments[1]) == "read") {
        const auto region = client.open(arguments[4]);
        time(count, [&] { region.read(0, bytes); });
        assert(bytes.text().find_first_not_of('y') == std::string_view::npos);
    } else {
        const auto target = client.connect(arguments[4]);
        time(count, [&] {
            const auto reply = target.call(bytes);
            assert(reply.size() == bytes.size());
        });
    }
}
