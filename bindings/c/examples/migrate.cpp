// A map of vectors of strings that moves to another process, with nothing serialized.
// Run inside a cluster: yonder up -- sh -c './migrate-cpp receive & ./migrate-cpp send; wait'
#include <cstdio>
#include <thread>
#include <yonder.hpp>

using namespace std::chrono_literals;
using Routes = yonder::Map<yonder::String, yonder::Vector<yonder::String>>;

static void send_routes(const yonder::Arena &arena) {
    auto routes = arena.create<Routes>("routes", 1 << 20);
    for (const char *town : {"Oslo", "Bergen", "Bodø"}) {
        (*routes)["north"].push_back(town);
    }

    // The receiver may have yet to start.
    for (int tries = 0;; tries++) {
        try {
            routes.connect("driver");
            break;
        } catch (const yonder::NotFound &) {
            tries < 3000 ? std::this_thread::sleep_for(10ms) : throw;
        }
    }
    routes.transfer().wait();
}

static void receive_routes(const yonder::Arena &arena) {
    const auto routes = arena.inbox("driver").receive_as<Routes>(30s);
    const auto &towns = routes->at("north");
    for (const auto &town : towns) {
        std::printf("%s%s", town.c_str(), &town != &towns.back() ? " -> " : "\n");
    }
}

int main(int count, char **arguments) {
    const std::string role = count == 2 ? arguments[1] : "";
    if (role != "send" && role != "receive") {
        std::fprintf(stderr, "usage: %s send|receive\n", arguments[0]);
        return 2;
    }
    (role == "send" ? send_routes : receive_routes)(yonder::attach().arena());
}
