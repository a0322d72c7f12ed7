// Containers that move between programs that were started apart.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "harness.hpp"

using namespace std::chrono_literals;
using yonder::Client, yonder::Migratable, yonder::String, yonder::Vector;

namespace {

constexpr auto patience = std::chrono::microseconds(PATIENCE_US);
constexpr uint64_t entries = 2000;

struct Shelf {
    using allocator_type = yonder::Allocator<char>;

    yonder::UnorderedMap<String, uint64_t> numbers;
    yonder::Map<String, Vector<String>> chapters;
    // Some libraries point an empty table at a static one.
    yonder::UnorderedMap<String, uint64_t> empty;

    explicit Shelf(const allocator_type &allocator)
        : numbers(allocator), chapters(allocator), empty(allocator) {}
};

using Numbers = Vector<uint64_t>;

}  // namespace

template <>
struct yonder::Portable<Shelf> : Fields<&Shelf::numbers, &Shelf::chapters, &Shelf::empty> {};

namespace {

// Some fit inside a string object, and some don't.
std::string text(uint64_t number) { return std::to_string(number) + std::string(number % 40, '.'); }

void stock(Shelf &shelf) {
    for (uint64_t i = shelf.numbers.size(), end = i + entries; i < end; i++) {
        shelf.numbers[text(i)] = i;
        auto &lines = shelf.chapters[text(i)];
        for (uint64_t line = 0; line < i % 4; line++) {
            lines.push_back(text(i + line));
        }
    }
}

void check_every_entry(const Shelf &shelf, uint64_t count) {
    CHECK(shelf.numbers.size() == count && shelf.chapters.size() == count);
    for (uint64_t i = 0; i < count; i++) {
        const auto &lines = shelf.chapters.at(text(i));
        CHECK(shelf.numbers.at(text(i)) == i && lines.size() == i % 4);
        for (uint64_t line = 0; line < lines.size(); line++) {
            CHECK(lines[line] == text(i + line));
        }
    }
    CHECK(uint64_t(std::distance(shelf.numbers.begin(), shelf.numbers.end())) == count);
    CHECK(uint64_t(std::distance(shelf.chapters.begin(), shelf.chapters.end())) == count);
    CHECK(shelf.empty.count("0") == 0 && shelf.empty.begin() == shelf.empty.end());
}

template <class T>
yonder::Departure<Migratable<T>> send(Migratable<T> &object, const char *inbox) {
    connect_once_open(object.segment().raw(), inbox);
    return object.transfer();
}

void restock_and_return(const Client &client) {
    auto shelf = client.arena().inbox("away").receive_as<Shelf>(patience);
    check_every_entry(*shelf, entries);
    stock(*shelf);
    send(shelf, "home").wait();
}

void both_maps_migrate_on_and_back(const Client &client) {
    const pid_t partner = start_partner(wrapped<restock_and_return>);
    const auto arena = client.arena();
    const auto home = arena.inbox("home");
    auto shelf = arena.create<Shelf>("shelf", 16 << 20);
    const Shelf *const address = &*shelf;
    stock(*shelf);
    const auto departure = send(shelf, "away");
    CHECK(!shelf && faults(address));
    THROWS_SAYING(yonder::BadHandle, *shelf, "is empty");
    departure.wait();
    CHECK(departure.is_finished());

    shelf = home.receive_as<Shelf>(patience);
    CHECK(&*shelf == address && shelf.segment().epoch() == 2 && shelf.segment().name() == "shelf");
    check_every_entry(*shelf, 2 * entries);
    shelf.segment().finish_migration();
    await_success(partner);
    shelf->chapters.clear();
    CHECK(shelf->empty.try_emplace("late", 1).second);
}

void receive_untouched(const Client &client) {
    const auto inbox = client.arena().inbox("lazy", {yonder::Paging::demand});
    const auto numbers = inbox.receive_as<Numbers>(patience);
    const auto progress = [&] { return numbers.segment().progress().value(); };
    if (inbox.paging() == yonder::Paging::demand) {
        CHECK(progress().pulled == 0 && progress().faults == 0);
        CHECK(numbers->back() == 7 && progress().pulled <= 2 * uint64_t(getpagesize()));
    } else {
        skip("userfaultfd is forbidden here, so no page comes on demand");
    }
    numbers.segment().finish_migration();
    CHECK(progress().complete && progress().total > 800000U && !progress().failure);
}

void receiving_touches_no_page(const Client &client) {
    const pid_t partner = start_partner(wrapped<receive_untouched>);
    auto numbers = client.arena().create<Numbers>("untouched", 1 << 20, 100000, 7);
    CHECK(!numbers.segment().progress());
    const auto departure = send(numbers, "lazy");
    await_success(partner);
    departure.wait();
}

void expect_other_numbers(const Client &client) {
    const auto inbox = client.arena().inbox("picky");
    THROWS_SAYING(yonder::Incompatible, inbox.receive_as<Vector<int64_t>>(patience), "vector<u64>");
    auto segment = inbox.receive(patience);
    THROWS_SAYING(yonder::Incompatible, Migratable<String>(std::move(segment)), "vector<u64>");
    // NOLINTNEXTLINE(bugprone-use-after-move): a refusal leaves it.
    CHECK(Migratable<Numbers>(std::move(segment))->at(3) == 8);
}

void another_type_stays_with_its_source(const Client &client) {
    const pid_t partner = start_partner(wrapped<expect_other_numbers>);
    auto numbers = client.arena().create<Numbers>("mistaken", 1 << 20, 3, 7);
    THROWS_SAYING(yonder::Incompatible, send(numbers, "picky"), "vector<i64>");
    numbers->push_back(8);
    send(numbers, "picky").wait();
    await_success(partner);
}

void read_a_strangers_word(const Client &client) {
    const auto inbox = client.arena().inbox("letters", {yonder::Paging::prefetch, {"other"}});
    const auto segment = inbox.receive_layout("word", patience);
    segment.pull(0, segment.size());
    const yonder::Heap heap = segment.heap();
    CHECK(*static_cast<const uint64_t *>(heap.root()) == 42 && heap.used() > 0);
    heap.free(heap.root());
    CHECK(heap.used() == 0);
}

void a_bare_segment_goes_to_another_tenant(const Client &client) {
    const pid_t partner = start_partner(wrapped<read_a_strangers_word>);
    const std::string inbox = client.tenant() + "/letters";
    const Client stranger(new_stranger());
    const auto usual = client.arena();
    auto segment = stranger.arena({uintptr_t(usual.base()), usual.size()}).allocate("word", 1);
    THROWS(BadHandle, segment.rebind({}));
    segment.set_layout("word");
    segment.heap().set_root(new (segment.heap().allocate(8)) uint64_t(42));
    THROWS(PermissionDenied, segment.connect(inbox));
    segment.allow(client.tenant());
    connect_once_open(segment.raw(), inbox.c_str());
    segment.disconnect();
    THROWS_SAYING(yonder::InvalidInput, segment.transfer(), "not connected");
    segment.start_connecting(inbox);
    UNTIL(!segment.is_connecting()) {}
    segment.transfer().wait();
    CHECK(!segment && !segment.base());
    await_success(partner);
}

// A name of its own, since that of one that was killed may linger.
std::string deaf_inbox(pid_t partner) { return "deaf-" + std::to_string(partner); }

void never_receive(const Client &client) {
    const auto inbox = client.arena().inbox(deaf_inbox(getpid()));
    std::this_thread::sleep_for(patience);
}

// Nothing, if the target died before the transfer had reached it.
yonder::Departure<Migratable<Numbers>> transfer_to_the_dying(Migratable<Numbers> &numbers) {
    const pid_t partner = start_partner(wrapped<never_receive>);
    connect_once_open(numbers.segment().raw(), deaf_inbox(partner).c_str());
    std::thread killer([partner, base = numbers.segment().base()] {
        UNTIL(faults(base)) {}
        std::this_thread::sleep_for(50ms);
        CHECK(kill(partner, SIGKILL) == 0 && waitpid(partner, nullptr, 0) == partner);
    });
    yonder::Departure<Migratable<Numbers>> departure;
    try {
        numbers.transfer();
        fail(__FILE__, __LINE__, "nobody has received it");
    } catch (const yonder::InDoubt<Migratable<Numbers>> &doubt) {
        CHECK(yonder_error_may_have_happened() && !numbers);
        departure = std::move(doubt.departure());
    } catch (const yonder::Error &error) {
        CHECK(!error.may_have_happened() && numbers);
    }
    killer.join();
    return departure;
}

void a_transfer_in_doubt_is_taken_back(const Client &client) {
    auto numbers = client.arena().create<Numbers>("doubted", 1 << 20, 3, 7);
    const Numbers *const address = &*numbers;
    yonder::Departure<Migratable<Numbers>> departure;
    UNTIL((departure = transfer_to_the_dying(numbers))) {}
    CHECK(faults(address) && !departure.is_finished());
    // It is busy until the directory has heard of the death.
    UNTIL(thrown_by<yonder::Error>([&] { numbers = departure.take_back(); }).empty()) {}
    CHECK(&*numbers == address && numbers->at(2) == 7 && numbers.segment().epoch() > 1);
}

}  // namespace

const test_case migratable_cases[] = {
    CPP_CASE(both_maps_migrate_on_and_back),      CPP_CASE(receiving_touches_no_page),
    CPP_CASE(another_type_stays_with_its_source), CPP_CASE(a_bare_segment_goes_to_another_tenant),
    CPP_CASE(a_transfer_in_doubt_is_taken_back),  {},
};
