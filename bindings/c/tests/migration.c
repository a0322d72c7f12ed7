// Segments that move between programs that were started apart, and transfers that fail.
#include <unistd.h>

#include "harness.h"

enum { LINKS = 5000, SIZE = 1 << 20 };

typedef struct link {
    struct link *next;
    uint64_t number, square;
} link_t;

static yonder_heap_t *heap_of(yonder_segment_t segment) {
    yonder_heap_t *heap;
    OK(yonder_segment_heap(segment, &heap));
    return heap;
}

static link_t *head_of(yonder_segment_t segment) {
    void *head;
    OK(yonder_heap_root(heap_of(segment), &head));
    return head;
}

static void extend_chain(yonder_segment_t segment) {
    yonder_heap_t *heap = heap_of(segment);
    link_t *head = head_of(segment);
    for (int i = 0; i < LINKS; i++) {
        void *memory;
        OK(yonder_heap_allocate(heap, sizeof(link_t), 0, &memory));
        const uint64_t number = head ? head->number + 1 : 1;
        *(link_t *)memory = (link_t){head, number, number * number};
        head = memory;
    }
    OK(yonder_heap_set_root(heap, head));
}

static void check_chain(yonder_segment_t segment, int extensions) {
    uint64_t number = (uint64_t)extensions * LINKS;
    for (const link_t *link = head_of(segment); link; link = link->next, number--) {
        CHECK(link->number == number && link->square == number * number);
    }
    CHECK(number == 0);
}

static yonder_segment_t new_chain(yonder_client_t client, const char *name) {
    const yonder_arena_t arena = new_arena(client);
    const yonder_segment_t segment = new_segment(arena, name, SIZE);
    OK(yonder_arena_close(arena));
    OK(yonder_segment_set_layout(segment, "chain"));
    extend_chain(segment);
    return segment;
}

// It admits the tenant `other` too.
static yonder_inbox_t new_inbox(yonder_client_t client, const char *name, yonder_paging_t paging) {
    const char *senders[] = {"other"};
    const yonder_inbox_options_t options = {sizeof options, senders, 1, paging, 0};
    const yonder_arena_t arena = new_arena(client);
    yonder_inbox_t inbox;
    OK(yonder_inbox_open(arena, name, &options, &inbox));
    OK(yonder_arena_close(arena));
    return inbox;
}

static yonder_segment_t receive_chain(yonder_inbox_t inbox) {
    yonder_segment_t segment;
    OK(yonder_inbox_receive(inbox, "chain", PATIENCE_US, &segment));
    OK(yonder_inbox_close(inbox));
    return segment;
}

static void send_and_wait(yonder_segment_t segment, const char *inbox) {
    yonder_departure_t departure;
    bool is_finished;
    connect_once_open(segment, inbox);
    OK(yonder_segment_transfer(&segment, &departure));
    OK(yonder_departure_wait(departure));
    OK(yonder_departure_is_finished(departure, &is_finished));
    CHECK(is_finished && segment.id == 0 && !segment.base);
    FAILS(yonder_departure_take_back(departure, &segment), YONDER_STALE, "no longer here");
    OK(yonder_departure_close(departure));
}

static void copy_progress(void *into, const yonder_progress_t *progress) {
    CHECK((progress->failure == YONDER_OK) == !progress->failure_message);
    *(yonder_progress_t *)into = *progress;
}

static yonder_progress_t progress_of(yonder_segment_t segment) {
    yonder_progress_t progress;
    OK(yonder_segment_progress(segment, copy_progress, &progress));
    return progress;
}

static bool is_paged(yonder_segment_t segment) {
    if (progress_of(segment).paging == YONDER_PAGING_COPY) {
        skip("userfaultfd is forbidden here, so no page comes on demand");
        return false;
    }
    return true;
}

static void extend_and_return(yonder_client_t client) {
    const yonder_segment_t segment = receive_chain(new_inbox(client, "away", 0));
    check_chain(segment, 1);
    extend_chain(segment);
    send_and_wait(segment, "home");
}

static void a_chain_of_pointers_migrates_and_comes_back(yonder_client_t client) {
    const pid_t partner = start_partner(extend_and_return);
    const yonder_inbox_t home = new_inbox(client, "home", YONDER_PAGING_COPY);
    const yonder_segment_t sent = new_chain(client, "round-trip");
    CHECK(!faults(sent.base));
    send_and_wait(sent, "away");
    CHECK(faults(sent.base));
    FAILS(yonder_segment_close(sent), YONDER_BAD_HANDLE, "has been closed");

    const yonder_segment_t back = receive_chain(home);
    CHECK(back.base == sent.base && back.size == sent.size && back.epoch == 2);
    CHECK(progress_of(back).complete && progress_of(back).faults == 0);
    check_chain(back, 2);
    await_success(partner);
    OK(yonder_segment_close(back));
}

static void pull_step_by_step(yonder_client_t client) {
    const yonder_segment_t segment = receive_chain(new_inbox(client, "lazy", YONDER_PAGING_DEMAND));
    if (is_paged(segment)) {
        CHECK(progress_of(segment).pulled == 0 && !progress_of(segment).complete);
        OK(yonder_segment_pull(segment, 0, 1));
        CHECK(progress_of(segment).pulled == (uint64_t)getpagesize());
        CHECK(head_of(segment)->number == LINKS);
        UNTIL(progress_of(segment).faults > 0) {}
    }
    OK(yonder_segment_finish_migration(segment));
    const yonder_progress_t progress = progress_of(segment);
    CHECK(progress.complete && progress.has_total && progress.total >= LINKS * sizeof(link_t));
    check_chain(segment, 1);
    OK(yonder_segment_close(segment));
}

static void another_tenants_pages_come_on_demand(yonder_client_t client) {
    const pid_t partner = start_partner(pull_step_by_step);
    const yonder_client_t stranger = new_stranger();
    yonder_segment_t segment = new_chain(stranger, "gift");
    char tenant[YONDER_NAME_SIZE], inbox[2 * YONDER_NAME_SIZE];
    yonder_departure_t departure;
    bool is_finished = false;
    OK(yonder_client_tenant(client, tenant, sizeof tenant));
    snprintf(inbox, sizeof inbox, "%s/lazy", tenant);
    OK(yonder_segment_allow(segment, tenant));
    connect_once_open(segment, inbox);
    OK(yonder_segment_transfer(&segment, &departure));
    // Waiting would have the partner pull everything.
    await_success(partner);
    UNTIL(is_finished) { OK(yonder_departure_is_finished(departure, &is_finished)); }
    OK(yonder_departure_close(departure));
    OK(yonder_client_close(stranger));
}

static void insist_on_a_tree_at_first(yonder_client_t client) {
    const yonder_inbox_t inbox = new_inbox(client, "picky", 0);
    yonder_segment_t segment;
    FAILS(yonder_inbox_receive(inbox, "tree", PATIENCE_US, &segment), YONDER_INCOMPATIBLE, "chain");
    OK(yonder_inbox_receive(inbox, NULL, PATIENCE_US, &segment));
    check_chain(segment, 2);
    OK(yonder_segment_close(segment));
    OK(yonder_inbox_close(inbox));
}

static void a_refused_segment_stays_under_its_handle(yonder_client_t client) {
    const pid_t partner = start_partner(insist_on_a_tree_at_first);
    const yonder_segment_t before = new_chain(client, "refused");
    yonder_segment_t segment = before;
    yonder_departure_t departure;
    bool is_connecting = true;
    connect_once_open(segment, "picky");
    OK(yonder_segment_disconnect(segment));
    FAILS(yonder_segment_transfer(&segment, &departure), YONDER_INVALID_INPUT, "not connected");
    OK(yonder_segment_start_connecting(segment, "picky"));
    UNTIL(!is_connecting) { OK(yonder_segment_is_connecting(segment, &is_connecting)); }
    FAILS(yonder_segment_transfer(&segment, &departure), YONDER_INCOMPATIBLE, "wants \"tree\"");
    CHECK(!yonder_error_may_have_happened() && departure.id == 0);
    CHECK(memcmp(&segment, &before, sizeof segment) == 0);
    extend_chain(segment);
    send_and_wait(segment, "picky");
    await_success(partner);
}

static void free_if_of_a_segment(void *client, const yonder_region_info_t *region) {
    if (region->name && strncmp(region->name, "segment-", 8) == 0) {
        (void)yonder_free(*(yonder_client_t *)client, region->name);
    }
}

static void transfer_and_end(yonder_client_t client) {
    yonder_segment_t segment = new_chain(client, "orphan");
    yonder_departure_t departure;
    connect_once_open(segment, "heir");
    OK(yonder_segment_transfer(&segment, &departure));
    // Otherwise the target might get every page before the daemon notices this end.
    OK(yonder_list_regions(client, free_if_of_a_segment, &client));
    _exit(0);
}

static void progress_tells_of_pages_that_are_lost(yonder_client_t client) {
    const yonder_inbox_t inbox = new_inbox(client, "heir", YONDER_PAGING_DEMAND);
    yonder_paging_t paging;
    OK(yonder_inbox_paging(inbox, &paging));
    if (paging != YONDER_PAGING_DEMAND) {
        skip("userfaultfd is forbidden here, so no page can be lost");
        OK(yonder_inbox_close(inbox));
        return;
    }
    const pid_t partner = start_partner(transfer_and_end);
    const yonder_segment_t segment = receive_chain(inbox);
    await_success(partner);
    CHECK(yonder_segment_finish_migration(segment) != YONDER_OK);
    UNTIL(progress_of(segment).failure != YONDER_OK) {}
    CHECK(!progress_of(segment).complete);
    OK(yonder_segment_close(segment));
}

static void check_and_free(yonder_client_t client) {
    const yonder_segment_t segment = receive_chain(new_inbox(client, "next", 0));
    check_chain(segment, 1);
    OK(yonder_segment_close(segment));
}

static void a_fenced_clients_segment_is_rebound(yonder_client_t client) {
    const pid_t partner = start_partner(check_and_free);
    const yonder_client_t doomed = new_peer();
    const yonder_segment_t segment = new_chain(doomed, "rebound");
    const yonder_arena_t arena = new_arena(client);
    yonder_client_id_t id;
    OK(yonder_client_id(doomed, &id));
    OK(yonder_fence(client, id));
    CHECK(yonder_segment_connect(segment, "next") == YONDER_FENCED);
    OK(yonder_segment_rebind(segment, arena));
    send_and_wait(segment, "next");
    await_success(partner);
    OK(yonder_arena_close(arena));
    OK(yonder_client_close(doomed));
}

const test_case migration_cases[] = {
    CASE(a_chain_of_pointers_migrates_and_comes_back), CASE(another_tenants_pages_come_on_demand),
    CASE(a_refused_segment_stays_under_its_handle),    CASE(progress_tells_of_pages_that_are_lost),
    CASE(a_fenced_clients_segment_is_rebound),         {0},
};
