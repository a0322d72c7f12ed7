// A service that answers each call with its bytes, and its caller. Any language's can call any
// other's. Inside a cluster, run `echo-cpp serve NAME` and then `echo-cpp call NAME TEXT`.
#include <cstdio>
#include <yonder.hpp>

static void serve(const std::string &name) {
    const auto service = yonder::attach().serve(name);
    std::puts("ready");
    std::fflush(stdout);
    for (auto request = service.receive();;) {
        if (request.is_call()) {
            service.reply_and_receive(request, request);
        } else {
            request = service.receive();
        }
    }
}

int main(int count, char **given) try {
    const std::vector<std::string> arguments(given + 1, given + count);
    if (arguments.size() == 2 && arguments[0] == "serve") {
        serve(arguments[1]);
    } else if (arguments.size() == 3 && arguments[0] == "call") {
        const auto reply = yonder::attach().connect(arguments[1]).call(arguments[2]);
        std::puts(std::string(reply.text()).c_str());
    } else {
        std::fputs("usage: echo serve NAME | echo call NAME TEXT\n", stderr);
        return 2;
    }
} catch (const yonder::Error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
