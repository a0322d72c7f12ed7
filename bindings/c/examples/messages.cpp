// A short message of two items, then a long one whose items land where the receiver wants them.
// Run inside a cluster: yonder up -- ./messages-cpp
#include <cassert>
#include <cstdio>
#include <thread>
#include <yonder.hpp>

constexpr std::size_t frame_len = 4 << 20;

static void send_both() {
    const auto client = yonder::attach();
    const auto target = client.connect("frames");
    target.send(yonder::Message::short_form().item("camera").item("north gate"));

    // The receiver pulls straight from a Buffer, which is ours alone again when send returns.
    auto frame = client.buffer(frame_len);
    std::memset(frame.data(), 0x7f, frame.size());
    target.send(yonder::Message::long_form().item("frame 1").item(frame));
}

int main() {
    const auto service = yonder::embed().serve("frames");
    std::thread sender(send_both);

    // One sender's messages arrive in order, each of them whole.
    const auto note = service.receive();
    assert(note.items().at(1).bytes.text() == "north gate");

    // Item i lands at the start of window i.
    std::string title(64, ' ');
    std::vector<char> frame(frame_len);
    const auto request = service.receive_into({title, frame});
    const auto items = request.items();
    title.resize(items.at(0).size);
    assert(title == "frame 1" && frame == std::vector<char>(frame_len, 0x7f));
    std::printf("%s sent a short message, then a long one with items of [%zu, %zu] bytes\n",
                request.tenant().c_str(), items.at(0).size, items.at(1).size);

    sender.join();
}
