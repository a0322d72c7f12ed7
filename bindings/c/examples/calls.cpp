// A service that answers calls, and a caller that finds it by name.
// Run inside a cluster: yonder up -- ./calls-cpp
#include <cctype>
#include <cstdio>
#include <thread>
#include <yonder.hpp>

static void shout(const yonder::Service &service) try {
    for (auto request = service.receive();;) {
        std::string louder(request.text());
        for (char &letter : louder) {
            letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
        }
        service.reply_and_receive(request, louder);
    }
} catch (const yonder::Interrupted &) {
    return;
}

int main() {
    const auto service = yonder::embed().serve("shout");
    std::thread server([&] { shout(service); });

    // Any client of the same user, on any node, can do this.
    const auto target = yonder::attach().connect("shout");
    for (const std::string word : {"hello", "yonder"}) {
        const std::string louder = target.call(word).text();
        std::printf("%s -> %s\n", word.c_str(), louder.c_str());
    }

    service.interrupt();
    server.join();
}
