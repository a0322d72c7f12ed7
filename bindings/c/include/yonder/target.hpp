// A service or group, as its callers see it.
#pragma once

#include <yonder/message.hpp>

namespace yonder {

// How a call or message to one of several services ended.
class Outcome {
public:
    explicit Outcome(const yonder_outcome_t &outcome)
        : reply_(outcome.reply),
          address_(outcome.address),
          status_(outcome.status),
          may_have_happened_(outcome.may_have_happened),
          message_(outcome.message ? outcome.message : "") {}

    explicit operator bool() const noexcept { return status_ == YONDER_OK; }
    Address address() const noexcept { return address_; }
    // Throws if it failed. A message's reply is empty.
    const Reply &get() const {
        if (status_ != YONDER_OK) {
            detail::fail(status_, message_.c_str(), may_have_happened_);
        }
        return reply_;
    }

private:
    Reply reply_;
    Address address_;
    yonder_status_t status_;
    bool may_have_happened_;
    std::string message_;
};

class Target : public Handle<yonder_target_t, yonder_target_close> {
public:
    using Handle::Handle;

    Link link() const { return Link{detail::get<yonder_link_t>(yonder_target_link, raw_)}; }
    Target with_timeout(Timeout timeout) const {
        return Target(
            detail::get<yonder_target_t>(yonder_target_with_timeout, raw_, timeout.micros()));
    }

    Reply call(const Sendable &message) const {
        return Reply(detail::get<yonder_reply_t>(yonder_callv, raw_, message.raw()));
    }
    Pending<Reply> call_async(const Sendable &message) const {
        return detail::start<Reply>(yonder_call_async, raw_, message.raw());
    }
    // Reply::into_buffer hands the buffer back.
    Pending<Reply> call_into(const Sendable &message, Buffer &&return_buffer) const {
        return detail::start<Reply>(yonder_call_into, raw_, message.raw(), &return_buffer.raw_);
    }

    void send(const Sendable &message) const { check(yonder_sendv(raw_, message.raw())); }
    Pending<> send_async(const Sendable &message) const {
        return detail::start<void>(yonder_send_async, raw_, message.raw());
    }
    void flush() const { check(yonder_flush(raw_)); }

    std::vector<Target> members() const { return detail::collect<Target>(yonder_members, raw_); }
    std::vector<Outcome> call_all(const Sendable &message) const {
        return detail::collect<Outcome>(yonder_call_all, raw_, message.raw());
    }
    std::vector<Outcome> send_all(const Sendable &message) const {
        return detail::collect<Outcome>(yonder_send_all, raw_, message.raw());
    }
};

// Calls any range of targets at once, and gives the outcomes in their order.
template <class Targets>
std::vector<Outcome> multicast(const Targets &targets, const Sendable &message) {
    std::vector<yonder_target_t> raws;
    raws.reserve(std::size(targets));
    for (const Target &target : targets) {
        raws.push_back(target.raw());
    }
    return detail::collect<Outcome>(yonder_multicast, raws.data(), raws.size(), message.raw());
}

}  // namespace yonder
