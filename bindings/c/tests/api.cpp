// The C++ headers.
#include <array>
#include <map>
#include <thread>

#include "harness.hpp"

using namespace std::chrono_literals;
using yonder::Bytes, yonder::Client, yonder::MutableBytes;

// What must not compile.
static_assert(!std::is_convertible_v<const std::vector<int> &, MutableBytes>);
static_assert(!std::is_convertible_v<const yonder::Buffer &, MutableBytes>);
static_assert(!std::is_convertible_v<Bytes, MutableBytes>);
static_assert(!std::is_convertible_v<std::vector<std::string> &, Bytes>);
static_assert(!std::is_convertible_v<std::vector<int *> &, Bytes>);
static_assert(!std::is_convertible_v<std::vector<bool> &, Bytes>);
static_assert(!std::is_convertible_v<const char *, Bytes>);
static_assert(!std::is_copy_constructible_v<yonder::Region>);
static_assert(std::is_nothrow_move_constructible_v<yonder::Region>);
static_assert(yonder::forever.micros() == YONDER_FOREVER && yonder::Timeout(-1s).micros() == 0);

// Whether a use of IT compiles for a variable of that type, and not for a temporary.
template <class Type, class Use>
constexpr bool needs_a_variable(Use) {
    return std::is_invocable_v<Use, Type &> && !std::is_invocable_v<Use, Type>;
}
#define NEEDS_A_VARIABLE(Type, use) needs_a_variable<Type>([](auto &&it) -> decltype(void(use)) {})
#define IT std::forward<decltype(it)>(it)
using Four = std::array<char, 4>;
static_assert(NEEDS_A_VARIABLE(std::string, yonder::Region().write_async(0, IT)));
static_assert(NEEDS_A_VARIABLE(Four, yonder::Region().read_async(0, IT)));
static_assert(NEEDS_A_VARIABLE(const Four, yonder::Batch().write({}, 0, IT)));
static_assert(NEEDS_A_VARIABLE(std::vector<int>, yonder::Batch().read({}, 0, IT)));
static_assert(NEEDS_A_VARIABLE(int, yonder::Message().item(yonder::bytes_of(IT))));
static_assert(NEEDS_A_VARIABLE(yonder::Reply, yonder::Message().item(IT)));
static_assert(NEEDS_A_VARIABLE(yonder::Reply, IT.items()));
static_assert(NEEDS_A_VARIABLE(yonder::Request, IT.bytes()));
static_assert(NEEDS_A_VARIABLE(yonder::Buffer, IT.slice(0, 1)));
static_assert(std::is_same_v<decltype(yonder::Reply().text()), std::string>);

namespace {

// It closes after main has returned and this thread's own storage has gone.
yonder::Region until_exit;

yonder::Region on_n2(const Client &client, yonder::Name name, uint64_t size) {
    return client.create(name, size, {{"n2"}, yonder::Atomics::cpu, true});
}

void handles_close_themselves(const Client &client) {
    auto region = on_n2(client, yonder::unnamed, 8);
    const yonder_region_t first = region.raw();
    auto moved = std::move(region);
    // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is the test.
    THROWS(BadHandle, region.size());
    CHECK(moved.size() == 8);
    moved = on_n2(client, yonder::unnamed, 16);
    FAILS(yonder_region_close(first), YONDER_BAD_HANDLE, "has been closed");
    moved.close();
    CHECK(!moved);
    THROWS(BadHandle, moved.load<char>(0));
    until_exit = on_n2(yonder::attach({"", "n1"}), yonder::unnamed, 8);
    CHECK(until_exit.load<uint64_t>(0) == 0);
}

void ranges_and_values_pass_as_bytes(const Client &client) {
    auto region = on_n2(client, "views", 64);
    const std::array<uint16_t, 3> numbers{1, 2, 3};
    std::vector<uint16_t> back(3);
    region.write(2, numbers);
    region.copy_to(2, 6, region, 32);
    region.read(32, back);
    CHECK(back == std::vector<uint16_t>({1, 2, 3}) && region.load<uint16_t>(4) == 2);
    region.fill(0, 8, '.');
    region.write(0, "abc");
    char text[4];
    region.read(0, text);
    CHECK(Bytes(text).text() == "abc.");
    CHECK(region.compare_swap(8, 0, 5) == 0 && region.fetch_add(8, 1) == 5);

    THROWS(OutOfRange, region.store(-1, 'x'));
    THROWS(OutOfRange, Bytes(text).slice(3, 2));
    THROWS(InvalidInput, Bytes(text).as<uint64_t>());
    THROWS(InvalidInput, client.open(std::string("views\0!", 7)));
    THROWS(AlreadyExists, client.create("views", 8));
    client.open_or_create("either", 8).fetch_add(0, 5);
    CHECK(client.open_or_create("either", 8).fetch_add(0, 0) == 5);
    client.free("either");
    THROWS(Error, region.fetch_add(1, 1));

    region.grant("other", yonder::Access::write);
    region.move_to("n1");
    CHECK(region.info().grants.at(0).second == yonder::Access::write);
    CHECK(region.placement().at(0).node == "n1" && client.regions().back().name == "views");
    region.revoke("other");
    region.free();
    THROWS(NotFound, client.open("views"));
}

void work_is_started_and_awaited(const Client &client) {
    const auto region = on_n2(client, yonder::unnamed, 64);
    auto buffer = client.buffer(16);
    std::memcpy(buffer.data(), "12345678", 8);
    CHECK(Bytes(buffer.slice(1, 2)).buffer().id == buffer.raw().id);
    region.write_async(0, buffer.slice(0, 8)).wait();
    yonder::Batch()
        .read(region, 0, buffer.slice(12, 4))
        .read(region, 4, buffer.slice(8, 4))
        .start()
        .wait();
    CHECK(Bytes(buffer).text() == "1234567856781234");

    uint64_t former = 1;
    std::string text(2, ' ');
    yonder::Batch::ordered()
        .write(region, 0, "ab")
        .fetch_add(region, 8, 3, former)
        .read(region, 0, text)
        .run();
    CHECK(former == 0 && text == "ab");
    region.read_async(2, text).wait();
    CHECK(text == "34");

    const yonder::Notifier notifier;
    auto pending = region.fetch_add_async(8, 1);
    std::optional<uint64_t> found;
    while (!(found = pending.test(&notifier))) {
        await_readable(notifier.fd());
        notifier.clear();
    }
    CHECK(found == 3U && !pending);
    THROWS(OutOfRange, region.compare_swap_async(64, 0, 0).wait());
    pending = region.fetch_add_async(64, 1);
    yonder::Notifier closed;
    closed.close();
    THROWS(BadHandle, pending.test(&closed));
    THROWS(OutOfRange, pending.test());
    CHECK(!pending && closed.fd() == -1);
    region.write_async(16, std::string_view("xy")).wait();
    region.read_async(16, {text.data(), 1}).wait();
    CHECK(text == "x4");
    CHECK(client.publish(yonder::unnamed, std::move(buffer)).load<char>(8) == '5');
}

void a_handlers_exception_fails_one_call(const Client &client) {
    const auto callback = client.callback([](const yonder::Request &request) {
        request.reply(yonder::bytes_of(2 * request.as<int>()));
    });
    const auto target = yonder::attach({"", "n2"}).connect(callback.address());
    THROWS(Refused, target.call("no int"));
    CHECK(target.call(yonder::bytes_of(21)).as<int>() == 42);
    const auto buffer = target.call_async(yonder::bytes_of(4)).wait();
    CHECK(buffer.items().at(0).bytes.as<int>() == 8);
    const auto returned = client.connect(callback.address())
                              .call_into(yonder::bytes_of(5), client.buffer(4))
                              .wait()
                              .into_buffer();
    CHECK(Bytes(returned).as<int>() == 10);
}

void a_group_answers_member_by_member(const Client &client) {
    yonder::ServiceOptions options;
    options.group = true;
    const auto willing = client.serve("two", options);
    options.max_len = 1;
    const auto strict = client.serve("two", options);
    std::thread servers[] = {
        std::thread([&] {
            for (int i = 0; i < 3; i++) {
                auto offer = willing.receive_offer();
                char window[3];
                CHECK(offer.sender() == client.id() && offer.tenant() == client.tenant());
                const auto request = offer.pull_into({window});
                request.is_call() ? request.reply(window) : void();
            }
        }),
        std::thread([&] { THROWS(Interrupted, strict.receive()); }),
    };
    const auto group = client.connect("two");
    for (const auto &outcomes : {group.call_all("all"), multicast(group.members(), "all")}) {
        CHECK(outcomes.size() == 2 && outcomes[0].get().text() == "all" && !outcomes[1]);
        THROWS(Error, outcomes[1].get());
    }
    CHECK(group.send_all("all").at(0) && client.services().size() == 2);
    strict.interrupt();
    for (auto &server : servers) {
        server.join();
    }
    CHECK(!willing.try_receive());
}

void a_guard_holds_its_lock_for_its_scope(const Client &client) {
    const auto lock = client.lock("scoped");
    uint64_t number = 0;
    {
        const auto guard = lock.acquire();
        number = guard.fencing_number();
        CHECK(!lock.try_acquire() && !guard.dead_holder());
        THROWS(TimedOut, lock.acquire(1ms));
    }
    CHECK(lock.try_acquire().value().fencing_number() > number);
    CHECK(client.barrier("alone", 1).wait(yonder::forever) == 0);

    auto peer = yonder::embed();
    auto death = client.with_timeout(1min).watch(peer.id());
    CHECK(!death.test() && client.nodes().size() >= 3);
    peer.close();
    death.wait();
}

void a_client_waits_for_its_daemon_and_reconnects(const Client &client) {
    const std::string dir = late_dir();
    std::thread daemon(reveal_late, dir.c_str());
    auto peer = yonder::attach({dir, "n2", 1min});
    daemon.join();
    const yonder::ClientId first = peer.id();
    client.fence(first);
    THROWS(Fenced, on_n2(peer, yonder::unnamed, 8));
    peer = peer.reconnect();
    CHECK(peer.id() != first && peer.node_name() == "n2");
    CHECK(on_n2(peer, yonder::unnamed, 8).size() == 8);
}

void a_lease_keeps_its_record_for_its_scope(const Client &client) {
    const auto records = client.records();
    const auto watch = records.watch("leader");
    {
        const auto lease = records.lease(1min);
        const auto terms = yonder::RecordOptions().if_absent().lease(lease);
        const uint64_t version = records.put("leader", "a\0b", terms);
        THROWS(Conflict, records.put("leader", "other", terms));
        THROWS(Conflict, records.erase("leader", yonder::RecordOptions().if_version(version + 1)));
        CHECK(records.get("leader").value().value == std::string("a\0b", 3));
        CHECK(watch.wait().value().version == version && records.list("lead").size() == 1);
        CHECK(lease.is_live() && !lease.has_ended() && lease.remaining() <= 1min);
    }
    CHECK(watch.wait(1min).value().version == 0 && !watch.wait(0s));
    CHECK(!records.get("leader") && !records.erase("leader"));
}

void a_durable_region_is_persisted(const Client &client) {
    yonder::EmbedOptions node;
    node.name = is_embedded ? "holder-e" : "holder-a";
    node.data = std::getenv("DATA_DIR");
    const auto holder = yonder::embed(node);
    yonder::RegionOptions options;
    options.on = {node.name};
    options.durable = true;
    auto region = holder.create("ledger", 4096, options);
    CHECK(region.is_durable() && region.info().durable);
    region.persist(0, 8);
    region.persist_ranges({{0, 8}, {4088, 8}});
    THROWS(OutOfRange, region.persist_ranges({{0, 8}, {4088, 9}}));
    region.free();
    THROWS_SAYING(yonder::Error, client.create(yonder::unnamed, 8).persist(0, 8), "durable");
}

void a_log_takes_a_series(const Client &client) {
    const auto log = client.create_log("series", 4096);
    const std::string large(log.max_entry_len() + 1, 'x');
    std::vector<std::uint64_t> positions;
    THROWS(Error, log.commit_many({{"a", "b"}, {"c"}, {large}}, positions));
    CHECK(positions.size() == 2);
    const auto reader = log.read(positions.back());
    CHECK(reader.next().value_or(yonder::Entry{}).bytes == "c" && !reader.wait(1ms));
    client.free_log("series");
}

void a_store_gives_optional_values(const Client &client) {
    using Values = std::vector<yonder::Store::Value>;
    auto store = client.store("default", {1min, 64});
    store.create("one", "a\0b");
    THROWS(AlreadyExists, store.create("one", "again"));
    store.put_many(std::map<std::string, std::string>{{"two", "2"}, {"empty", ""}});
    CHECK(store.get("one") == std::string("a\0b", 3) && !store.get("none"));
    CHECK((store.get_many({"two", "none", "empty"}) == Values{"2", std::nullopt, ""}));
    CHECK(store.erase("one") && !store.erase("one"));
    CHECK(store.erase_many(std::vector<std::string>{"two", "none", "empty"}) == 2);

    auto created = store.create_async("n", std::to_string(1));
    auto put = store.put_async("n", std::to_string(2));
    auto got = store.get_async("n");
    auto erased = store.erase_async("n");
    auto missed = store.get_async("n"), tested = store.get_async("n");
    created.wait();
    put.wait();
    CHECK(got.wait() == "2" && erased.wait() && !missed.wait());
    THROWS(InvalidInput, store.get_async("").wait());
    store.close();
    const auto ended = tested.test();
    CHECK(ended.has_value() && !ended->has_value());
    THROWS(BadHandle, store.get("n"));
    THROWS(NotFound, client.store("absent"));
}

void an_exception_undoes_a_holds_writes(const Client &client) {
    const auto first = client.create_home("sums", 1 << 20, {2, 4096});
    const auto second = client.join_home("sums");
    const auto space = client.open_space("sums");
    const auto other = client.open_space("sums", {0, true, true});
    uint64_t *sums = space.data<uint64_t>(4088), seen[2] = {};
    const auto add = [&](bool throws) {
        auto hold = space.acquire_at(sums, 2);
        sums[0] += 1;
        hold.data<uint64_t>()[1] += 2;
        throws ? throw std::range_error("halfway") : hold.release();
        return hold;
    };
    other.pull(4088, 16);
    THROWS(BadHandle, add(false).release());
    THROWS_SAYING(std::range_error, add(true), "halfway");
    CHECK(other.barrier(client.barrier("alone", 1)) == 0 && second.index() == 1);
    other.read(4088, seen);
    CHECK(sums[0] == 1 && seen[1] == 2 && *other.data<uint64_t>(4096) == 2);

    auto hold = other.acquire_all({{4096, 8}, {0, 8}});
    THROWS(TimedOut, space.overwrite(0, 1, 100ms));
    hold.abandon();
    space.overwrite(4088, 16).release();
    other.evict(0, 4096);
    other.refresh();
    CHECK(*other.data<uint64_t>(4096) == 0 && faults(other.data()) && !first.wait(1ms));
    THROWS(OutOfRange, space.acquire_at(seen));
    client.free_space("sums");
    CHECK(first.wait() && second.wait());
}

const test_case cases[] = {
    CPP_CASE(handles_close_themselves),
    CPP_CASE(ranges_and_values_pass_as_bytes),
    CPP_CASE(work_is_started_and_awaited),
    CPP_CASE(a_handlers_exception_fails_one_call),
    CPP_CASE(a_group_answers_member_by_member),
    CPP_CASE(a_guard_holds_its_lock_for_its_scope),
    CPP_CASE(a_client_waits_for_its_daemon_and_reconnects),
    CPP_CASE(a_lease_keeps_its_record_for_its_scope),
    CPP_CASE(a_durable_region_is_persisted),
    CPP_CASE(a_log_takes_a_series),
    CPP_CASE(a_store_gives_optional_values),
    CPP_CASE(an_exception_undoes_a_holds_writes),
    {},
};

}  // namespace

const test_case *const suites[] = {cases, container_cases, migratable_cases, nullptr};
