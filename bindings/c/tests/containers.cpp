// The containers, in segments that stay in this process.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "harness.hpp"

using namespace std::string_view_literals;
using yonder::Client, yonder::String, yonder::Vector;
using Lines = Vector<String>;
using Index = yonder::Map<String, Lines>;
using Counts = yonder::UnorderedMap<String, int>;

static_assert(sizeof(yonder::Allocator<int>) == sizeof(void *));
static_assert(!std::is_default_constructible_v<yonder::Allocator<int>>);
static_assert(!std::is_default_constructible_v<String> && !std::is_default_constructible_v<Index>);
static_assert(std::is_nothrow_move_constructible_v<Lines>);

namespace {

struct Note {
    using allocator_type = yonder::Allocator<char>;

    String title;
    Vector<Note> replies;

    Note(std::string_view title, const allocator_type &allocator)
        : title(title, allocator), replies(allocator) {}
    Note(const Note &other, const allocator_type &allocator)
        : title(other.title, allocator), replies(other.replies, allocator) {}
};

}  // namespace

template <>
struct yonder::Portable<Note> : Fields<&Note::title> {};

namespace {

// Too long to lie inside a string object.
std::string long_text(int number) { return std::string(40, '.') + std::to_string(number); }

bool holds(const yonder::Segment &segment, const void *address) {
    return uintptr_t(address) - uintptr_t(segment.base()) < segment.size();
}

bool holds(const yonder::Segment &segment, const String &text) {
    return holds(segment, text.data()) && text.get_allocator().heap().raw() == segment.base();
}

// Whether it has one list of one line, and all of that in its own segment.
bool has_only(const yonder::Migratable<Index> &index, int number) {
    const auto &[key, lines] = *index->begin();
    const auto &segment = index.segment();
    return index->size() == 1 && key == long_text(number) && holds(segment, key) &&
           lines.size() == 1 && holds(segment, lines.data()) && holds(segment, lines[0]) &&
           lines[0] == long_text(-number) && lines.get_allocator().heap().raw() == segment.base();
}

yonder::Migratable<Index> index_of(const yonder::Arena &arena, int number) {
    auto index = arena.create<Index>("index-" + std::to_string(number), 64 << 10);
    (*index)[long_text(number)].push_back(long_text(-number));
    return index;
}

void any_text_serves_as_a_key(const Client &client) {
    auto counts = client.arena().create<Counts>("counts", 1 << 20);
    const std::string third = long_text(3);
    (*counts)["one"] = 1;
    CHECK(counts->try_emplace("two"sv, 2).second && !counts->try_emplace("two", 9).second);
    CHECK(counts->insert_or_assign(third, 9).second && !counts->insert_or_assign(third, 3).second);
    CHECK(counts->emplace("", 4).second && holds(counts.segment(), counts->find(third)->first));
    const Counts &seen = *counts;
    CHECK(seen.at("one") == 1 && seen.find("two"sv)->second == 2 && seen.at(third) == 3);
    CHECK(seen.at("") == 4 && seen.count("five") == 0 && seen.count(seen.begin()->first) == 1);
    THROWS_SAYING(std::out_of_range, seen.at("five"), "no key \"five\"");
    CHECK(counts->erase("one") == 1 && counts->erase("one") == 0 && counts->size() == 3);
    CHECK(std::hash<String>()(seen.find(third)->first) == std::hash<std::string>()(third));

    auto index = index_of(client.arena(), 1);
    (*index)["b"].push_back("bee");
    CHECK(index->lower_bound("a")->first == "b" && index->at("b"sv).back() == "bee");
    CHECK(index->erase(std::string("b")) == 1 && index->count("b") == 0 && has_only(index, 1));
}

void nothing_points_into_another_segment(const Client &client) {
    const auto arena = client.arena();
    auto one = index_of(arena, 1), two = index_of(arena, 2);
    one->swap(*two);
    CHECK(has_only(one, 2) && has_only(two, 1));
    std::swap(*one, *two);
    CHECK(has_only(one, 1) && has_only(two, 2));
    *one = *index_of(arena, 3);
    *two = std::move(*index_of(arena, 4));
    CHECK(has_only(one, 3) && has_only(two, 4));
    one->clear();
    one->emplace(two->begin()->first, std::move(two->begin()->second));
    CHECK(has_only(one, 4) && has_only(arena.create<Index>("copy", 1 << 20, *one), 4));

    Lines &here = one->begin()->second, &there = two->begin()->second;
    there.assign(1, here[0]);
    there[0] = long_text(5);
    std::iter_swap(here.begin(), there.begin());
    here.push_back(std::move(there[0]));
    CHECK(here[0] == long_text(5) && holds(one.segment(), here[0]));
    CHECK(here[1] == long_text(-4) && holds(one.segment(), here[1]));
}

void a_struct_is_copied_into_its_containers_segment(const Client &client) {
    const auto arena = client.arena();
    auto original = arena.create<Note>("original", 1 << 20, long_text(1));
    original->replies.emplace_back(long_text(2));
    auto notes = arena.create<Vector<Note>>("notes", 1 << 20);
    notes->push_back(*original);
    notes->push_back(*original);
    original = {};
    for (const Note &note : *notes) {
        CHECK(note.title == long_text(1) && holds(notes.segment(), note.replies.at(0).title));
    }
}

void swap_bare_vectors(const Client &client) {
    using Bare = std::vector<int, std::scoped_allocator_adaptor<yonder::Allocator<int>>>;
    const rlimit no_core{};
    CHECK(setrlimit(RLIMIT_CORE, &no_core) == 0 && std::freopen("/dev/null", "w", stderr));
    const std::string name = "bare-" + std::to_string(getpid());
    const auto one = client.arena().allocate(name, 1), two = client.arena().allocate(name + "b", 1);
    Bare first(1, 1, one.heap()), second(1, 2, two.heap());
    first.swap(second);
}

void bare_containers_of_two_segments_refuse_to_swap(const Client &) {
    const pid_t partner = start_partner(wrapped<swap_bare_vectors>);
    int status;
    CHECK(waitpid(partner, &status, 0) == partner && WTERMSIG(status) == SIGABRT);
}

void a_full_segment_throws_and_its_space_is_reused(const Client &client) {
    const auto arena = client.arena();
    auto counts = arena.create<Counts>("full", 64 << 10);
    int count = 0;
    const auto fill = [&] {
        for (count = 0;; count++) {
            (*counts)[long_text(count)] = count;
        }
    };
    THROWS_SAYING(std::bad_alloc, fill(), "the segment is full");
    const int most = count;
    const std::size_t used = counts.heap().used();
    CHECK(most > 300 && counts->size() == std::size_t(most) && used <= counts.heap().capacity());
    for (int i = 0; i < most; i++) {
        CHECK(counts->at(long_text(i)) == i);
    }
    CHECK(counts->count(std::string(1 << 20, 'x')) == 0 && counts.heap().used() == used);
    counts->clear();
    CHECK(counts.heap().used() < used / 4);
    THROWS_SAYING(yonder::SegmentFull, fill(), "the segment is full");
    CHECK(count >= most * 9 / 10);
}

void a_swap_that_does_not_fit_changes_nothing(const Client &client) {
    const auto arena = client.arena();
    auto small = arena.create<String>("small", 1, "few");
    auto large = arena.create<String>("large", 1 << 20, 100000, 'x');
    THROWS_SAYING(yonder::SegmentFull, large->swap(*small), "the segment is full");
    CHECK(*small == "few" && *large == std::string(100000, 'x'));
    THROWS(SegmentFull, arena.create<String>("tiny", 1, 100000, 'x'));
    THROWS(SegmentFull, yonder::Allocator<uint64_t>(large.heap()).allocate(SIZE_MAX / 8 + 2));
}

}  // namespace

const test_case container_cases[] = {
    CPP_CASE(any_text_serves_as_a_key),
    CPP_CASE(nothing_points_into_another_segment),
    CPP_CASE(a_struct_is_copied_into_its_containers_segment),
    CPP_CASE(bare_containers_of_two_segments_refuse_to_swap),
    CPP_CASE(a_full_segment_throws_and_its_space_is_reused),
    CPP_CASE(a_swap_that_does_not_fit_changes_nothing),
    {},
};
