// What callers and services send each other.
#pragma once

#include <yonder/region.hpp>

namespace yonder {

using Address = yonder_address_t;
using ClientId = yonder_client_id_t;

// The items of a call, a reply or a message. It holds views, not copies. By default it is short if
// it fits, and otherwise long.
class Message {
public:
    Message() = default;
    // Travels whole, with no handshake, and is refused if it doesn't fit.
    static Message short_form() { return Message(YONDER_FORM_SHORT); }
    // The receiver pulls every item with one-sided reads.
    static Message long_form() { return Message(YONDER_FORM_LONG); }

    Message &item(detail::LastingBytes bytes) {
        items_.push_back({bytes.data(), bytes.size(), bytes.buffer()});
        return *this;
    }

    yonder_message_t raw() const noexcept { return {items_.data(), items_.size(), form_}; }

private:
    explicit Message(uint32_t form) : form_(form) {}

    std::vector<yonder_item_t> items_;
    uint32_t form_ = YONDER_FORM_ANY;
};

// A parameter that takes a Message, or any bytes as a message of one item.
class Sendable {
public:
    Sendable(const Message &message) : message_(message.raw()) {}

    template <class Range, class = std::enable_if_t<std::is_convertible_v<Range, Bytes>>>
    Sendable(Range &&range) {  // NOLINT(bugprone-forwarding-reference-overload): it is no range.
        const Bytes bytes = range;
        only_ = {bytes.data(), bytes.size(), bytes.buffer()};
        message_ = {&only_, 1, YONDER_FORM_ANY};
    }
    Sendable(const Sendable &) = delete;
    Sendable &operator=(const Sendable &) = delete;

    const yonder_message_t *raw() const noexcept { return &message_; }

private:
    yonder_item_t only_;
    yonder_message_t message_;
};

// One item that has arrived.
struct Item {
    std::size_t size;
    // Empty if it went into a window, or has yet to be pulled.
    Bytes bytes;
};

namespace detail {

template <class Function, class Raw>
std::vector<Item> items_of(Function function, Raw raw) {
    yonder_bytes_t found[YONDER_MAX_ITEMS];
    std::vector<Item> items(get<std::size_t>(function, raw, found, std::size(found)));
    for (std::size_t i = 0; i < items.size(); i++) {
        items[i] = {found[i].len, Bytes(found[i].data, found[i].data ? found[i].len : 0)};
    }
    return items;
}

// A handle that is also a range of bytes: all its items, end to end.
template <class Raw, yonder_status_t (*Close)(Raw)>
class Payload : public Handle<Raw, Close> {
public:
    using Handle<Raw, Close>::Handle;

    const std::byte *data() const noexcept {
        return static_cast<const std::byte *>(this->raw_.data);
    }
    std::size_t size() const noexcept { return this->raw_.len; }
    Bytes bytes() const &noexcept { return {data(), size()}; }
    std::string_view text() const &noexcept { return bytes().text(); }
    // A view of a temporary would dangle.
    void bytes() const && = delete;
    std::string text() const && { return std::string(bytes().text()); }
    template <class T>
    T as() const {
        return bytes().template as<T>();
    }
};

}  // namespace detail

class Reply : public detail::Payload<yonder_reply_t, yonder_reply_close> {
public:
    using Payload::Payload;

    std::vector<Item> items() const & { return detail::items_of(yonder_reply_items, raw_); }
    void items() const && = delete;
    // The return buffer of Target::call_into, which starts with the reply. It leaves this empty.
    Buffer into_buffer() {
        return Buffer(detail::get<yonder_buffer_t>(yonder_reply_into_buffer, detach()));
    }
};

// A call or message that has arrived whole. Destroying a call unanswered fails it at its caller.
class Request : public detail::Payload<yonder_request_t, yonder_request_close> {
public:
    using Payload::Payload;

    bool is_call() const noexcept { return raw_.is_call; }
    ClientId sender() const { return detail::get<ClientId>(yonder_request_sender, raw_); }
    std::string tenant() const { return detail::get_name(yonder_request_tenant, raw_); }
    std::vector<Item> items() const & { return detail::items_of(yonder_request_items, raw_); }
    void items() const && = delete;
    std::size_t return_buffer_len() const {
        return detail::get<std::size_t>(yonder_request_return_buffer_len, raw_);
    }

    void reply(const Sendable &message) const { check(yonder_replyv(raw_, message.raw())); }
    Pending<> reply_async(const Sendable &message) const {
        return detail::start<void>(yonder_reply_async, raw_, message.raw());
    }
    void refuse(const std::string &reason) const { check(yonder_refuse(raw_, reason.c_str())); }

private:
    friend class Service;
};

}  // namespace yonder
