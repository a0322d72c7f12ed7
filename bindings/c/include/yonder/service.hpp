// A service, as the program that runs it sees it.
#pragma once

#include <memory>
#include <yonder/message.hpp>

namespace yonder {
namespace detail {

struct Windows {
    std::vector<yonder_window_t> list;
    CommonBuffer buffer;

    explicit Windows(const std::vector<MutableBytes> &windows) {
        for (const MutableBytes &window : windows) {
            list.push_back({window.data(), window.size()});
            buffer.add(window.buffer());
        }
    }
};

}  // namespace detail

// A request before anything of it is pulled. Destroying it refuses the request.
class Offer : public Handle<yonder_offer_t, yonder_offer_close> {
public:
    using Handle::Handle;

    ClientId sender() const { return detail::get<ClientId>(yonder_offer_sender, raw_); }
    std::string tenant() const { return detail::get_name(yonder_offer_tenant, raw_); }
    std::vector<Item> items() const & { return detail::items_of(yonder_offer_items, raw_); }
    void items() const && = delete;

    Request pull() { return Request(detail::get<yonder_request_t>(yonder_pull, detach())); }
    // Item i lands at the start of window i, with no copy if all lie in one Buffer.
    Request pull_into(const std::vector<MutableBytes> &windows) {
        const detail::Windows into(windows);
        return Request(detail::get<yonder_request_t>(yonder_pull_into, detach(), into.list.data(),
                                                     into.list.size(), into.buffer.get()));
    }
};

class Service : public Handle<yonder_service_t, yonder_service_close> {
public:
    using Handle::Handle;

    Address address() const { return detail::get<Address>(yonder_service_address, raw_); }
    int fd() const { return detail::get<int>(yonder_service_fd, raw_); }
    // Makes every receive that waits, or else the next, throw Interrupted.
    void interrupt() const { check(yonder_interrupt(raw_)); }

    Request receive(Timeout timeout = {}) const {
        return Request(detail::get<yonder_request_t>(yonder_receive, raw_, timeout.micros()));
    }
    std::optional<Request> try_receive() const {
        yonder_request_t request;
        const bool came = detail::is_ready(yonder_try_receive(raw_, &request));
        return came ? std::optional<Request>(request) : std::nullopt;
    }
    // Replies to `request`, and puts the next in its place. That the caller has gone is no error.
    void reply_and_receive(Request &request, Bytes reply, Timeout timeout = {}) const {
        check(yonder_reply_and_receive(raw_, &request.raw_, reply.data(), reply.size(),
                                       timeout.micros()));
    }
    Request receive_into(const std::vector<MutableBytes> &windows, Timeout timeout = {}) const {
        const detail::Windows into(windows);
        return Request(detail::get<yonder_request_t>(yonder_receive_into, raw_, into.list.data(),
                                                     into.list.size(), timeout.micros()));
    }
    Offer receive_offer(Timeout timeout = {}) const {
        return Offer(detail::get<yonder_offer_t>(yonder_receive_offer, raw_, timeout.micros()));
    }
};

// A handler that runs on a thread of its own. Destroying this waits for the handler to return.
class Callback {
public:
    Callback() = default;

    // An exception from the handler fails only its own request.
    template <class Handler>
    Callback(yonder_client_t client, Handler handler) : state_(std::make_unique<State>()) {
        state_->handler = std::make_shared<Handler>(std::move(handler));
        const yonder_handler_t run = [](void *context, const yonder_request_t *raw) {
            Request request(*raw);
            // The handler may destroy its own callback.
            const std::shared_ptr<void> kept = static_cast<State *>(context)->handler;
            try {
                (*static_cast<Handler *>(kept.get()))(std::move(request));
            } catch (...) {
                return;
            }
        };
        state_->handle =
            Owner(detail::get<yonder_callback_t>(yonder_callback_new, client, run, state_.get()));
    }

    Address address() const {
        return detail::get<Address>(yonder_callback_address,
                                    state_ ? state_->handle.raw() : yonder_callback_t{});
    }

private:
    using Owner = Handle<yonder_callback_t, yonder_callback_close>;

    // In this order, the handle closes before the handler goes.
    struct State {
        std::shared_ptr<void> handler;
        Owner handle;
    };
    std::unique_ptr<State> state_;
};

}  // namespace yonder
