// Work under way.
#pragma once

#include <optional>
#include <yonder/handle.hpp>

namespace yonder {

// Tells an event loop when to test its pending operations again.
class Notifier : public Handle<yonder_notifier_t, yonder_notifier_close> {
public:
    Notifier() : Handle(detail::get<yonder_notifier_t>(yonder_notifier_new)) {}

    int fd() const noexcept { return *this ? raw_.fd : -1; }
    // Call this first, and then test the operations.
    void clear() const { check(yonder_notifier_clear(raw_)); }
};

namespace detail {

// A store's value, or nothing for the null handle. It closes the reply.
inline std::optional<std::string> take_value(yonder_reply_t reply) {
    const Handle<yonder_reply_t, yonder_reply_close> owner(reply);
    return owner ? std::optional(std::string(Bytes(reply.data, reply.len).text())) : std::nullopt;
}

}  // namespace detail

// An operation that will give a T: nothing, an atomic's former word, a Reply, or what a Store
// gives.
template <class T = void>
class [[nodiscard]] Pending : public Handle<yonder_pending_t, yonder_pending_close> {
public:
    using Handle::Handle;

    // Waits for its end, and leaves this empty.
    T wait() {
        yonder_result_t result;
        check(forgive(yonder_wait(detach(), &result)));
        return value_of(result);
    }

    // The same if it has ended, as an optional or a bool. If not, the notifier will say when to
    // test again.
    auto test(const Notifier *notifier = nullptr) {
        const yonder_notifier_t bell = notifier ? notifier->raw() : yonder_notifier_t{};
        yonder_result_t result;
        const yonder_status_t status = yonder_test(raw_, notifier ? &bell : nullptr, &result);
        // A failure ends it too, unless that is the notifier's.
        if (status != YONDER_NOT_READY && status != YONDER_BAD_HANDLE && status != YONDER_FORKED) {
            detach();
        }
        const bool ended = detail::is_ready(forgive(status));
        if constexpr (std::is_void_v<T>) {
            return ended;
        } else {
            return ended ? std::optional<T>(std::in_place, value_of(result)) : std::nullopt;
        }
    }

private:
    static constexpr bool is_get = std::is_same_v<T, std::optional<std::string>>;

    // A key that has no value is no failure of a get.
    static yonder_status_t forgive(yonder_status_t status) {
        return is_get && status == YONDER_NOT_FOUND ? YONDER_OK : status;
    }

    static T value_of([[maybe_unused]] const yonder_result_t &result) {
        if constexpr (std::is_integral_v<T>) {
            return static_cast<T>(result.former);
        } else if constexpr (is_get) {
            return detail::take_value(result.reply);
        } else if constexpr (!std::is_void_v<T>) {
            return T(result.reply);
        }
    }
};

}  // namespace yonder
