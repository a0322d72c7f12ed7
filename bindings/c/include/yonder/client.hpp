// The client, which makes every other handle.
#pragma once

#include <yonder/arena.hpp>
#include <yonder/log.hpp>
#include <yonder/options.hpp>
#include <yonder/records.hpp>
#include <yonder/service.hpp>
#include <yonder/space.hpp>
#include <yonder/store.hpp>
#include <yonder/sync.hpp>
#include <yonder/target.hpp>

namespace yonder {

// One running service. A group has an entry for each member.
struct ServiceInfo {
    std::string name, tenant, node;
    ClientId client;
    bool group;

    explicit ServiceInfo(const yonder_service_info_t &info)
        : name(info.name),
          tenant(info.tenant),
          node(info.node),
          client(info.client),
          group(info.group) {}
};

struct NodeInfo {
    std::string name, address;
    uint64_t memory_limit, memory_used;
    uint32_t pid;
    bool up, guest, draining;

    explicit NodeInfo(const yonder_node_info_t &info)
        : name(info.name),
          address(info.address),
          memory_limit(info.memory_limit),
          memory_used(info.memory_used),
          pid(info.pid),
          up(info.up),
          guest(info.guest),
          draining(info.draining) {}
};

// The handles that a client makes keep it alive, so they may outlive this object.
class Client : public Handle<yonder_client_t, yonder_client_close> {
public:
    using Handle::Handle;

    ClientId id() const { return detail::get<ClientId>(yonder_client_id, raw_); }
    std::string tenant() const { return detail::get_name(yonder_client_tenant, raw_); }
    std::string node_name() const { return detail::get_name(yonder_client_node_name, raw_); }
    Client with_timeout(Timeout timeout) const {
        return Client(
            detail::get<yonder_client_t>(yonder_client_with_timeout, raw_, timeout.micros()));
    }
    // A new client in place of one that has been fenced, or whose daemon has stopped.
    [[nodiscard]] Client reconnect() const {
        return Client(detail::get<yonder_client_t>(yonder_reconnect, raw_));
    }

    Region create(Name name, uint64_t size, const RegionOptions &options = {}) const {
        return Region(detail::get<yonder_region_t>(yonder_create, raw_, name.raw(), size,
                                                   detail::convert(options).get()));
    }
    Region open(Name name) const {
        return Region(detail::get<yonder_region_t>(yonder_open, raw_, name.raw()));
    }
    Region open_or_create(Name name, uint64_t size, const RegionOptions &options = {}) const {
        return Region(detail::get<yonder_region_t>(yonder_open_or_create, raw_, name.raw(), size,
                                                   detail::convert(options).get()));
    }
    void free(Name name) const { check(yonder_free(raw_, name.raw())); }
    Buffer buffer(std::size_t size) const {
        return Buffer(detail::get<yonder_buffer_t>(yonder_buffer_new, raw_, size));
    }
    // After a failure that did not happen, the caller still has its buffer.
    Region publish(Name name, Buffer &&buffer, const RegionOptions &options = {}) const {
        return Region(detail::get<yonder_region_t>(yonder_publish, raw_, &buffer.raw_, name.raw(),
                                                   detail::convert(options).get()));
    }
    // The memory must outlive the region's handles and their operations.
    Region expose(Name name, MutableBytes memory, const RegionOptions &options = {}) const {
        return Region(detail::get<yonder_region_t>(yonder_expose, raw_, memory.data(),
                                                   memory.size(), name.raw(),
                                                   detail::convert(options).get()));
    }
    void settle() const { check(yonder_settle(raw_)); }
    void drain(Name node) const { check(yonder_drain(raw_, node.raw())); }

    Service serve(Name name, const ServiceOptions &options = {}) const {
        return Service(detail::get<yonder_service_t>(yonder_serve, raw_, name.raw(),
                                                     detail::convert(options).get()));
    }
    template <class Handler>
    Callback callback(Handler handler) const {
        return Callback(raw_, std::move(handler));
    }
    Target connect(Name name) const {
        return Target(detail::get<yonder_target_t>(yonder_connect, raw_, name.raw()));
    }
    Target connect(Address address) const {
        return Target(detail::get<yonder_target_t>(yonder_connect_to, raw_, address));
    }

    Lock lock(Name name) const {
        return Lock(detail::get<yonder_lock_t>(yonder_lock_open, raw_, name.raw()));
    }
    Barrier barrier(Name name, uint32_t parties) const {
        return Barrier(
            detail::get<yonder_barrier_t>(yonder_barrier_open, raw_, name.raw(), parties));
    }
    // It ends when the other client does.
    Pending<> watch(ClientId other) const { return detail::start<void>(yonder_watch, raw_, other); }
    void fence(ClientId other) const { check(yonder_fence(raw_, other)); }

    Records records() const { return Records(with_timeout({}).detach()); }

    Store store(Name name = "default", const StoreOptions &options = {}) const {
        const yonder_store_options_t raw{sizeof raw, options.timeout.micros(), options.cursors};
        return Store(detail::get<yonder_store_t>(yonder_store_open, raw_, name.raw(), &raw));
    }

    Log create_log(Name name, std::uint64_t size, const LogOptions &options = {}) const {
        const yonder_log_options_t raw{
            sizeof raw, options.node.empty() ? nullptr : options.node.c_str(), options.atomics,
            (options.durable ? YONDER_DURABLE : 0U) | (options.overwrite ? YONDER_OVERWRITE : 0U)};
        return Log(detail::get<yonder_log_t>(yonder_log_create, raw_, name.raw(), size, &raw));
    }
    Log open_log(Name name) const {
        return Log(detail::get<yonder_log_t>(yonder_log_open, raw_, name.raw()));
    }
    void free_log(Name name) const { check(yonder_log_free(raw_, name.raw())); }

    // Makes a shared space, and becomes its first home.
    Home create_home(Name name, std::size_t size, const HomeOptions &options = {}) const {
        const yonder_home_options_t raw{sizeof raw, options.homes, options.stripe};
        return Home(detail::get<yonder_home_t>(yonder_home_create, raw_, name.raw(), size, &raw));
    }
    // Becomes the home of this index, or with 0 the next.
    Home join_home(Name name, std::size_t index = 0) const {
        return Home(detail::get<yonder_home_t>(yonder_home_join, raw_, name.raw(), index));
    }
    Space open_space(Name name, const SpaceOptions &options = {}) const {
        const uint32_t flags = (options.explicit_pull ? YONDER_EXPLICIT_PULL : 0U) |
                               (options.any_address ? YONDER_ANY_ADDRESS : 0U);
        const yonder_space_options_t raw{sizeof raw, options.cache, flags, 0};
        return Space(detail::get<yonder_space_t>(yonder_space_open, raw_, name.raw(), &raw));
    }
    void free_space(Name name) const { check(yonder_space_free(raw_, name.raw())); }

    Arena arena(const ArenaOptions &options = {}) const {
        const yonder_arena_options_t raw{sizeof raw, options.base, options.size};
        return Arena(detail::get<yonder_arena_t>(yonder_arena_open, raw_, &raw));
    }

    std::vector<RegionInfo> regions() const {
        return detail::collect<RegionInfo>(yonder_list_regions, raw_);
    }
    std::vector<ServiceInfo> services() const {
        return detail::collect<ServiceInfo>(yonder_list_services, raw_);
    }
    std::vector<NodeInfo> nodes() const {
        return detail::collect<NodeInfo>(yonder_list_nodes, raw_);
    }
};

// A client of this host's daemon.
inline Client attach(const AttachOptions &options = {}) {
    auto raw = detail::blank<yonder_attach_options_t>();
    raw.dir = detail::c_str_or_null(options.dir);
    raw.via = detail::c_str_or_null(options.via);
    raw.wait_us = options.wait.micros();
    return Client(detail::get<yonder_client_t>(yonder_attach, &raw));
}

// A client of a guest node that runs in this process.
inline Client embed(const EmbedOptions &options = {}) {
    return Client(detail::get<yonder_client_t>(yonder_embed, detail::convert(options).get()));
}

}  // namespace yonder
