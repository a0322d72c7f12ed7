// Arenas, segments, heaps and inboxes in one process, and what their calls refuse.
#include <pthread.h>

#include "harness.h"

#define INVALID(call, cause) FAILS(call, YONDER_INVALID_INPUT, cause)
#define CLOSED(call) FAILS(call, YONDER_BAD_HANDLE, "has been closed")

static void see_nothing(void *context, const yonder_progress_t *progress) {
    CHECK(!context && !progress);
}

static void the_arena_is_where_it_was_first_put(yonder_client_t client) {
    yonder_arena_t arena, again;
    OK(yonder_arena_open(client, NULL, &arena));
    CHECK((size_t)arena.base == 0x200000000000 && arena.size == (size_t)16 << 40);
    yonder_arena_options_t options = {sizeof options, (size_t)arena.base, arena.size};
    OK(yonder_arena_open(client, &options, &again));
    CHECK(again.base == arena.base);
    OK(yonder_arena_close(again));

    options.size = 2 << 20;
    INVALID(yonder_arena_open(client, &options, &again), "already");
    CHECK(again.id == 0);
    options.base++;
    INVALID(yonder_arena_open(client, &options, &again), "multiples of 2 MiB");
    options.struct_size = 0;
    INVALID(yonder_arena_open(client, &options, &again), "struct_size");
    INVALID(yonder_arena_open(client, NULL, NULL), "`arena`");
    FAILS(yonder_arena_open((yonder_client_t){arena.id}, NULL, &again), YONDER_BAD_HANDLE,
          "an arena, not of a client");
    OK(yonder_arena_close(arena));

    yonder_segment_t segment;
    yonder_inbox_t inbox;
    CLOSED(yonder_segment_allocate(arena, "late", 1, &segment));
    CLOSED(yonder_inbox_open(arena, "late", NULL, &inbox));
    CLOSED(yonder_arena_close(arena));
}

static void own_an_arena_elsewhere(yonder_client_t client) {
    const yonder_arena_options_t options = {sizeof options, 0x380000000000, 1 << 30};
    yonder_arena_t arena;
    OK(yonder_arena_open(client, &options, &arena));
    const yonder_segment_t segment = new_segment(arena, "elsewhere", 1);
    CHECK((size_t)segment.base - options.base < options.size && arena.size == options.size);
    OK(yonder_segment_close(segment));
    OK(yonder_arena_close(arena));
}

static void another_process_can_choose_another_arena(yonder_client_t unused) {
    (void)unused;
    await_success(start_partner(own_an_arena_elsewhere));
}

static void a_segment_has_a_name_and_a_layout(yonder_client_t client) {
    const yonder_arena_t arena = new_arena(client);
    const yonder_segment_t segment = new_segment(arena, "notes", 1);
    CHECK(segment.size >= 4096 && segment.epoch == 0 && ((char *)segment.base)[4095] == 0);
    yonder_segment_t other;
    FAILS(yonder_segment_allocate(arena, "notes", 1, &other), YONDER_ALREADY_EXISTS, "notes");
    INVALID(yonder_segment_allocate(arena, "none", 0, &other), "not 0");
    INVALID(yonder_segment_allocate(arena, "all", SIZE_MAX, &other), "bytes, not");
    INVALID(yonder_segment_allocate(arena, NULL, 1, &other), "`name`");
    INVALID(yonder_segment_allocate(arena, "\xff", 1, &other), "UTF-8");
    INVALID(yonder_segment_allocate(arena, "lost", 1, NULL), "`segment`");

    char text[YONDER_LAYOUT_SIZE], layout[YONDER_LAYOUT_SIZE + 1] = {0};
    OK(yonder_segment_name(segment, text, sizeof text));
    CHECK(strcmp(text, "notes") == 0);
    FAILS(yonder_segment_name(segment, text, 5), YONDER_TOO_LARGE, "needs 6 bytes");
    memset(layout, 'x', YONDER_LAYOUT_SIZE);
    FAILS(yonder_segment_set_layout(segment, layout), YONDER_TOO_LARGE, "a layout can have");
    OK(yonder_segment_set_layout(segment, layout + 1));
    INVALID(yonder_segment_set_layout(segment, "rust-1 u64"), "Rust's containers");
    INVALID(yonder_segment_set_layout(segment, NULL), "`layout`");
    OK(yonder_segment_layout(segment, text, sizeof text));
    CHECK(strcmp(text, layout + 1) == 0);
    INVALID(yonder_segment_layout(segment, NULL, sizeof text), "`text`");
    OK(yonder_segment_close(segment));
    OK(yonder_arena_close(arena));
}

static void a_segment_that_stays_put_refuses_bad_calls(yonder_client_t client) {
    const yonder_arena_t arena = new_arena(client);
    yonder_segment_t segment = new_segment(arena, "home", 1);
    yonder_departure_t departure = {7};
    INVALID(yonder_segment_allow(segment, NULL), "`tenant`");
    INVALID(yonder_segment_connect(segment, NULL), "`inbox`");
    INVALID(yonder_segment_start_connecting(segment, NULL), "`inbox`");
    INVALID(yonder_segment_is_connecting(segment, NULL), "`is_connecting`");
    FAILS(yonder_segment_connect(segment, "nowhere"), YONDER_NOT_FOUND, "nowhere");
    FAILS(yonder_segment_connect(segment, "other/in"), YONDER_PERMISSION_DENIED, "not allowed");
    INVALID(yonder_segment_transfer(NULL, &departure), "`segment`");
    CHECK(departure.id == 0);
    INVALID(yonder_segment_transfer(&segment, NULL), "`departure`");
    INVALID(yonder_segment_transfer(&segment, &departure), "not connected");
    OK(yonder_segment_start_connecting(segment, "nowhere"));
    FAILS(yonder_segment_transfer(&segment, &departure), YONDER_NOT_FOUND, "nowhere");
    OK(yonder_segment_pull(segment, 0, segment.size));
    FAILS(yonder_segment_pull(segment, 1, segment.size), YONDER_OUT_OF_RANGE, "out of range");
    FAILS(yonder_segment_pull(segment, 2, SIZE_MAX), YONDER_OUT_OF_RANGE, "out of range");
    OK(yonder_segment_finish_migration(segment));
    FAILS(yonder_segment_progress(segment, see_nothing, NULL), YONDER_NOT_FOUND, "not received");
    INVALID(yonder_segment_progress(segment, NULL, NULL), "`visit`");
    FAILS(yonder_segment_rebind(segment, (yonder_arena_t){0}), YONDER_BAD_HANDLE, "is null");
    OK(yonder_segment_close(segment));
    OK(yonder_arena_close(arena));
}

static void closed_and_null_handles_are_refused(yonder_client_t client) {
    const yonder_arena_t arena = new_arena(client);
    yonder_segment_t segment = new_segment(arena, "gone", 1);
    yonder_departure_t departure;
    yonder_heap_t *heap;
    char text[8];
    bool flag;
    OK(yonder_segment_close(segment));
    CLOSED(yonder_segment_name(segment, text, sizeof text));
    CLOSED(yonder_segment_layout(segment, text, sizeof text));
    CLOSED(yonder_segment_set_layout(segment, ""));
    CLOSED(yonder_segment_heap(segment, &heap));
    CLOSED(yonder_segment_allow(segment, "other"));
    CLOSED(yonder_segment_connect(segment, "in"));
    CLOSED(yonder_segment_start_connecting(segment, "in"));
    CLOSED(yonder_segment_is_connecting(segment, &flag));
    CLOSED(yonder_segment_disconnect(segment));
    CLOSED(yonder_segment_transfer(&segment, &departure));
    CLOSED(yonder_segment_pull(segment, 0, 1));
    CLOSED(yonder_segment_finish_migration(segment));
    CLOSED(yonder_segment_progress(segment, see_nothing, NULL));
    CLOSED(yonder_segment_rebind(segment, arena));
    CLOSED(yonder_segment_close(segment));

    FAILS(yonder_departure_wait(departure), YONDER_BAD_HANDLE, "a departure is null");
    FAILS(yonder_departure_is_finished(departure, &flag), YONDER_BAD_HANDLE, "is null");
    FAILS(yonder_departure_take_back(departure, &segment), YONDER_BAD_HANDLE, "is null");
    INVALID(yonder_departure_is_finished(departure, NULL), "`is_finished`");
    INVALID(yonder_departure_take_back(departure, NULL), "`segment`");
    departure.id = arena.id;
    FAILS(yonder_departure_close(departure), YONDER_BAD_HANDLE, "an arena, not of a departure");
    OK(yonder_arena_close(arena));
}

static void a_heap_fills_up_and_reuses_what_is_freed(yonder_client_t client) {
    const yonder_arena_t arena = new_arena(client);
    const yonder_segment_t segment = new_segment(arena, "heap", 64 << 10);
    yonder_heap_t *heap;
    void *first, *second;
    size_t used, capacity;
    OK(yonder_segment_heap(segment, &heap));
    OK(yonder_heap_capacity(heap, &capacity));
    CHECK((void *)heap == segment.base && capacity > 60 << 10 && capacity < segment.size);
    OK(yonder_heap_allocate(heap, 40000, 0, &first));
    FAILS(yonder_heap_allocate(heap, 40000, 0, &second), YONDER_OUT_OF_MEMORY, "segment is full");
    OK(yonder_heap_used(heap, &used));
    CHECK(!second && used == 40016);
    OK(yonder_heap_free(heap, first));
    INVALID(yonder_heap_free(heap, first), "not in use");
    OK(yonder_heap_allocate(heap, 40000, 0, &second));
    CHECK(second == first);
    OK(yonder_heap_allocate(heap, 0, 4096, &second));
    CHECK(second && (size_t)second % 4096 == 0);
    OK(yonder_heap_root(heap, &first));
    CHECK(!first);
    OK(yonder_heap_set_root(heap, second));
    OK(yonder_heap_root(heap, &first));
    CHECK(first == second);
    OK(yonder_segment_close(segment));
    OK(yonder_arena_close(arena));
}

static void a_heap_refuses_bad_pointers_and_sizes(yonder_client_t client) {
    const yonder_arena_t arena = new_arena(client);
    const yonder_segment_t segment = new_segment(arena, "picky", 1);
    char *const bytes = segment.base;
    yonder_heap_t *heap;
    void *memory;
    size_t size;
    bytes[0] = 1;
    FAILS(yonder_segment_heap(segment, &heap), YONDER_INCOMPATIBLE, "hold something else");
    bytes[0] = 0;
    INVALID(yonder_segment_heap(segment, NULL), "`heap`");
    OK(yonder_segment_heap(segment, &heap));
    INVALID(yonder_heap_allocate(heap, 8, 24, &memory), "no power of two");
    INVALID(yonder_heap_allocate(heap, 8, 0, NULL), "`memory`");
    FAILS(yonder_heap_allocate(heap, SIZE_MAX, 0, &memory), YONDER_OUT_OF_MEMORY, "no segment has");
    OK(yonder_heap_free(heap, NULL));
    INVALID(yonder_heap_free(heap, &size), "not in use");
    FAILS(yonder_heap_set_root(heap, &size), YONDER_OUT_OF_RANGE, "outside the segment");
    FAILS(yonder_heap_set_root(heap, bytes + segment.size), YONDER_OUT_OF_RANGE, "outside");
    INVALID(yonder_heap_root(heap, NULL), "`root`");
    INVALID(yonder_heap_used(heap, NULL), "`used`");
    INVALID(yonder_heap_capacity(heap, NULL), "`capacity`");
    for (int is_null = 0; is_null < 2; is_null++) {
        const char *cause = is_null ? "`heap` is a null" : "where no segment starts";
        heap = is_null ? NULL : (yonder_heap_t *)(bytes + 16);
        INVALID(yonder_heap_allocate(heap, 8, 0, &memory), cause);
        INVALID(yonder_heap_free(heap, NULL), cause);
        INVALID(yonder_heap_root(heap, &memory), cause);
        INVALID(yonder_heap_set_root(heap, NULL), cause);
        INVALID(yonder_heap_used(heap, &size), cause);
        INVALID(yonder_heap_capacity(heap, &size), cause);
    }
    OK(yonder_segment_close(segment));
    OK(yonder_arena_close(arena));
}

// The close may come before the receive has begun.
static void *receive_until_closed(void *inbox) {
    yonder_segment_t segment;
    const yonder_status_t status =
        yonder_inbox_receive(*(yonder_inbox_t *)inbox, NULL, YONDER_FOREVER, &segment);
    CHECK(status == YONDER_STALE || status == YONDER_BAD_HANDLE);
    return NULL;
}

static void an_inbox_times_out_and_closes(yonder_client_t client) {
    const yonder_arena_t arena = new_arena(client);
    yonder_inbox_options_t options = {sizeof options, NULL, 0, 3, 0};
    yonder_inbox_t inbox, other;
    INVALID(yonder_inbox_open(arena, "idle", &options, &inbox), "`paging` cannot be 3");
    options = (yonder_inbox_options_t){sizeof options, NULL, 1, 0, 0};
    INVALID(yonder_inbox_open(arena, "idle", &options, &inbox), "`allow`");
    options = (yonder_inbox_options_t){sizeof options, NULL, 0, YONDER_PAGING_COPY, 1};
    INVALID(yonder_inbox_open(arena, "idle", &options, &inbox), "`reserved`");
    INVALID(yonder_inbox_open(arena, NULL, NULL, &inbox), "`name`");
    INVALID(yonder_inbox_open(arena, "idle", NULL, NULL), "`inbox`");
    options.reserved = 0;
    OK(yonder_inbox_open(arena, "idle", &options, &inbox));
    FAILS(yonder_inbox_open(arena, "idle", NULL, &other), YONDER_ALREADY_EXISTS, "idle");

    yonder_paging_t paging;
    yonder_segment_t segment;
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, receive_until_closed, &inbox) == 0);
    OK(yonder_inbox_paging(inbox, &paging));
    CHECK(paging == YONDER_PAGING_COPY);
    INVALID(yonder_inbox_paging(inbox, NULL), "`paging`");
    FAILS(yonder_inbox_receive(inbox, NULL, 10000, &segment), YONDER_TIMED_OUT, "no segment");
    INVALID(yonder_inbox_receive(inbox, NULL, -3, &segment), "timeout");
    INVALID(yonder_inbox_receive(inbox, "\xff", 0, &segment), "UTF-8");
    INVALID(yonder_inbox_receive(inbox, NULL, 0, NULL), "`segment`");
    OK(yonder_inbox_close(inbox));
    pthread_join(waiter, NULL);
    CLOSED(yonder_inbox_paging(inbox, &paging));
    CLOSED(yonder_inbox_receive(inbox, NULL, 0, &segment));
    CLOSED(yonder_inbox_close(inbox));
    OK(yonder_arena_close(arena));
}

const test_case segment_cases[] = {
    CASE(the_arena_is_where_it_was_first_put),
    CASE(another_process_can_choose_another_arena),
    CASE(a_segment_has_a_name_and_a_layout),
    CASE(a_segment_that_stays_put_refuses_bad_calls),
    CASE(closed_and_null_handles_are_refused),
    CASE(a_heap_fills_up_and_reuses_what_is_freed),
    CASE(a_heap_refuses_bad_pointers_and_sizes),
    CASE(an_inbox_times_out_and_closes),
    {0},
};
