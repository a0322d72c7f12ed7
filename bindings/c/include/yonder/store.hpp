// The client of a key-value store.
#pragma once

#include <initializer_list>
#include <yonder/message.hpp>

namespace yonder {

// A zero field has its default, as in yonder.h.
struct StoreOptions {
    // How long a call keeps trying while the store recovers.
    Timeout timeout{};
    // How many keys' places to remember.
    std::size_t cursors = 0;
};

namespace detail {

template <class Keys>
std::vector<yonder_bytes_t> views_of(const Keys &keys) {
    std::vector<yonder_bytes_t> views;
    // A range that makes its keys as it goes doesn't compile, since their views would dangle.
    for (auto &key : keys) {
        const Bytes bytes = key;
        views.push_back({bytes.data(), bytes.size()});
    }
    return views;
}

}  // namespace detail

// Keys and values are any bytes. Destroying it waits for the operations that it has started.
class Store : public Handle<yonder_store_t, yonder_store_close> {
public:
    using Handle::Handle;
    // Empty for a key that has none.
    using Value = std::optional<std::string>;

    Value get(Bytes key) const {
        yonder_reply_t value;
        const yonder_status_t status = yonder_store_get(raw_, key.data(), key.size(), &value);
        check(status == YONDER_NOT_FOUND ? YONDER_OK : status);
        return detail::take_value(value);
    }
    void put(Bytes key, Bytes value) const {
        check(yonder_store_put(raw_, key.data(), key.size(), value.data(), value.size()));
    }
    // Throws AlreadyExists if the key has a value.
    void create(Bytes key, Bytes value) const {
        check(yonder_store_create(raw_, key.data(), key.size(), value.data(), value.size()));
    }
    // Returns whether it had a value.
    bool erase(Bytes key) const {
        return detail::get<bool>(yonder_store_delete, raw_, key.data(), key.size());
    }

    // These take a list in braces or any container: of keys, or of pairs, as a std::map is.
    template <class Keys = std::initializer_list<Bytes>>
    std::vector<Value> get_many(const Keys &keys) const {
        const auto views = detail::views_of(keys);
        std::vector<yonder_reply_t> found(views.size());
        std::vector<Reply> replies;
        // From here on, an exception leaves none of them open.
        replies.reserve(found.size());
        check(yonder_store_get_many(raw_, views.data(), views.size(), found.data()));
        for (const yonder_reply_t &reply : found) {
            replies.emplace_back(reply);
        }
        std::vector<Value> values;
        values.reserve(replies.size());
        for (Reply &reply : replies) {
            values.push_back(detail::take_value(reply.detach()));
        }
        return values;
    }
    template <class Pairs = std::initializer_list<std::pair<Bytes, Bytes>>>
    void put_many(const Pairs &pairs) const {
        std::vector<yonder_bytes_t> keys, values;
        for (auto &pair : pairs) {
            const Bytes key = pair.first, value = pair.second;
            keys.push_back({key.data(), key.size()});
            values.push_back({value.data(), value.size()});
        }
        check(yonder_store_put_many(raw_, keys.data(), values.data(), keys.size()));
    }
    // Returns how many had a value.
    template <class Keys = std::initializer_list<Bytes>>
    std::size_t erase_many(const Keys &keys) const {
        const auto views = detail::views_of(keys);
        return detail::get<std::size_t>(yonder_store_delete_many, raw_, views.data(), views.size());
    }

    // These copy the key and the value, and go on even if the Pending is destroyed.
    Pending<Value> get_async(Bytes key) const {
        return detail::start<Value>(yonder_store_get_async, raw_, key.data(), key.size());
    }
    Pending<> put_async(Bytes key, Bytes value) const {
        return detail::start<void>(yonder_store_put_async, raw_, key.data(), key.size(),
                                   value.data(), value.size());
    }
    Pending<> create_async(Bytes key, Bytes value) const {
        return detail::start<void>(yonder_store_create_async, raw_, key.data(), key.size(),
                                   value.data(), value.size());
    }
    Pending<bool> erase_async(Bytes key) const {
        return detail::start<bool>(yonder_store_delete_async, raw_, key.data(), key.size());
    }
};

}  // namespace yonder
