// Run inside a cluster, once `yonder store serve` is ready: ./store-cpp
#include <cstdio>
#include <yonder.hpp>

int main() {
    const auto store = yonder::attach().store();
    store.put("norway", "Oslo");

    // These share their round trips and their wait for the disk.
    store.put_many({{"peru", "Lima"}, {"kenya", "Nairobi"}});

    const std::string capital = store.get("norway").value_or("unknown");
    std::printf("%s, and %zu deleted\n", capital.c_str(), store.erase_many({"peru", "kenya"}));
}
