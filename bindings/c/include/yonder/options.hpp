// What programs choose. An empty or zero field has its default, as in yonder.h.
#pragma once

#include <yonder/region.hpp>

namespace yonder {

enum class Encryption : uint32_t {
    automatic = YONDER_ENCRYPT_AUTO,
    always = YONDER_ENCRYPT_ALWAYS,
    never = YONDER_ENCRYPT_NEVER,
};

struct AttachOptions {
    std::string dir, via;
    // How long to keep trying while no daemon is there.
    Timeout wait{};
};

struct EmbedOptions {
    std::string dir, name, listen, advertise, key_file, device;
    std::vector<std::string> join;
    uint64_t memory = 0;
    Link transport = Link::automatic;
    Encryption encryption = Encryption::automatic;
    uint32_t connections = 0, port = 0, mtu = 0;
    uint8_t traffic_class = 0;
    std::optional<uint8_t> gid_index;
    // The folder for durable regions.
    std::string data;
};

struct RegionOptions {
    // The nodes to stripe it over.
    std::vector<std::string> on;
    Atomics atomics = Atomics::cpu;
    bool tied_to_client = false;
    bool durable = false;
};

struct ServiceOptions {
    bool group = false;
    // The other tenants to admit.
    std::vector<std::string> allow;
    bool allow_all = false;
    uint64_t max_len = 0;
};

namespace detail {

// The C form of options, which lasts while they and this do.
template <class Raw>
struct Converted {
    std::vector<const char *> list;
    Raw raw = blank<Raw>();

    const Raw *get() const { return &raw; }
};

inline Converted<yonder_embed_options_t> convert(const EmbedOptions &options) {
    Converted<yonder_embed_options_t> converted{c_strs(options.join)};
    auto &raw = converted.raw;
    raw.dir = c_str_or_null(options.dir);
    raw.name = c_str_or_null(options.name);
    raw.listen = c_str_or_null(options.listen);
    raw.advertise = c_str_or_null(options.advertise);
    raw.key_file = c_str_or_null(options.key_file);
    raw.device = c_str_or_null(options.device);
    raw.data = c_str_or_null(options.data);
    raw.join = converted.list.data();
    raw.join_count = converted.list.size();
    raw.memory = options.memory;
    raw.transport = static_cast<uint32_t>(options.transport);
    raw.encryption = static_cast<uint32_t>(options.encryption);
    raw.connections = options.connections;
    raw.port = options.port;
    raw.mtu = options.mtu;
    raw.traffic_class = options.traffic_class;
    raw.has_gid_index = options.gid_index.has_value();
    raw.gid_index = options.gid_index.value_or(0);
    return converted;
}

inline Converted<yonder_region_options_t> convert(const RegionOptions &options) {
    Converted<yonder_region_options_t> converted{c_strs(options.on)};
    converted.raw.nodes = converted.list.data();
    converted.raw.node_count = converted.list.size();
    converted.raw.atomics = static_cast<uint32_t>(options.atomics);
    converted.raw.flags = (options.tied_to_client ? YONDER_TIED_TO_CLIENT : 0) |
                          (options.durable ? YONDER_DURABLE : 0);
    return converted;
}

inline Converted<yonder_service_options_t> convert(const ServiceOptions &options) {
    Converted<yonder_service_options_t> converted{c_strs(options.allow)};
    converted.raw.allow = converted.list.data();
    converted.raw.allow_count = converted.list.size();
    converted.raw.max_len = options.max_len;
    converted.raw.flags =
        (options.group ? YONDER_GROUP : 0) | (options.allow_all ? YONDER_ALLOW_ALL : 0);
    return converted;
}

}  // namespace detail
}  // namespace yonder
