// Run inside a cluster: yonder up -- ./hello-cpp
#include <cinttypes>
#include <cstdio>
#include <yonder.hpp>

int main() {
    yonder::RegionOptions options;
    options.on = {"n2"};
    auto region = yonder::attach().create("hello", 4096, options);
    region.write(8, "hello, yonder");
    region.fetch_add(0, 1);

    // Any client of the same user, on any node, can do this.
    const auto other = yonder::embed().open("hello");
    std::string text(13, ' ');
    other.read(8, text);
    std::printf("%s (%" PRIu64 " visits)\n", text.c_str(), other.fetch_add(0, 1) + 1);

    region.free();
}
