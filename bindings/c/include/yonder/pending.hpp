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

// An operation that will give a T: nothing, an atomic's former word, or a Reply.
template <class T = void>
class [[nodiscard]] Pending : public Handle<yonder_pending_t, yonder_pending_close> {
public:
    using Handle::Handle;

    // Waits for its end, and leaves this empty.
    T wait() { return value_of(detail::get<yonder_result_t>(yonder_wait, release())); }

    // The same if it has ended, as an optional or a bool. If not, the notifier will say when to
    // test again.
    auto test(const Notifier *notifier = nullptr) {
        const yonder_notifier_t bell = notifier ? notifier->raw() : yonder_notifier_t{};
        yonder_result_t result;
        const yonder_status_t status = yonder_test(raw_, notifier ? &bell : nullptr, &result);
        // A failure ends it too, unless that is the notifier's.
        if (status != YONDER_NOT_READY && status != YONDER_BAD_HANDLE && status != YONDER_FORKED) {
            release();
        }
        const bool ended = detail::is_ready(status);
        if constexpr (std::is_void_v<T>) {
            return ended;
        } else {
            return ended ? std::optional<T>(value_of(result)) : std::nullopt;
        }
    }

private:
    static T value_of([[maybe_unused]] const yonder_result_t &result) {
        if constexpr (std::is_integral_v<T>) {
            return result.former;
        } else if constexpr (!std::is_void_v<T>) {
            return T(result.reply);
        }
    }
};

}  // namespace yonder
