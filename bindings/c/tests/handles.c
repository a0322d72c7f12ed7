// Handles, pointers and options that are wrong.
#include <pthread.h>

#include "harness.h"

static void wrong_handles_are_refused(yonder_client_t client) {
    const yonder_region_t region = new_region(client, NULL, 64);
    uint64_t word = 0;
    FAILS(yonder_read((yonder_region_t){0}, 0, &word, 8), YONDER_BAD_HANDLE, "is null");
    FAILS(yonder_read((yonder_region_t){client.id}, 0, &word, 8), YONDER_BAD_HANDLE,
          "of a client, not of a region");
    FAILS(yonder_client_close((yonder_client_t){region.id}), YONDER_BAD_HANDLE, "of a region");
    FAILS(yonder_read((yonder_region_t){(uintptr_t)&word}, 0, &word, 8), YONDER_BAD_HANDLE,
          "no handle");
    CHECK(!yonder_error_may_have_happened());
    for (int bit = 0; bit < 64; bit++) {
        CHECK(yonder_write((yonder_region_t){region.id ^ 1ULL << bit}, 0, "x", 1) != YONDER_OK);
    }

    // The next region takes the closed one's place in the library's table.
    OK(yonder_region_close(region));
    const yonder_region_t next = new_region(client, NULL, 64);
    FAILS(yonder_fetch_add(region, 0, 1, NULL), YONDER_BAD_HANDLE, "has been closed");
    FAILS(yonder_region_close(region), YONDER_BAD_HANDLE, "has been closed");
    CHECK(word_at(next, 0) == 0);
    OK(yonder_region_close(next));
}

static void wrong_pointers_and_numbers_are_refused(yonder_client_t client) {
    const yonder_region_t region = new_region(client, NULL, 64);
    yonder_region_t other = region;
    char small[1];
    FAILS(yonder_open(client, NULL, &other), YONDER_INVALID_INPUT, "`name` is a null");
    CHECK(other.id == 0);
    FAILS(yonder_open(client, "\xff", &other), YONDER_INVALID_INPUT, "UTF-8");
    FAILS(yonder_create(client, "never", 8, NULL, NULL), YONDER_INVALID_INPUT, "`region`");
    FAILS(yonder_open(client, "never", &other), YONDER_NOT_FOUND, "never");
    FAILS(yonder_read(region, 0, NULL, 8), YONDER_INVALID_INPUT, "`into`");
    FAILS(yonder_write(region, 0, small, (size_t)-1), YONDER_OUT_OF_RANGE, "length");
    FAILS(yonder_read(region, (uint64_t)-1, small, 1), YONDER_OUT_OF_RANGE, "64");
    FAILS(yonder_fetch_add(region, 4, 1, NULL), YONDER_MISALIGNED, "8");
    FAILS(yonder_grant(region, "other", 0), YONDER_INVALID_INPUT, "`access` cannot be 0");
    FAILS(yonder_region_with_timeout(region, -3, &other), YONDER_INVALID_INPUT, "timeout");
    FAILS(yonder_client_tenant(client, small, sizeof small), YONDER_TOO_LARGE, "room for 1");
    FAILS(yonder_list_regions(client, NULL, NULL), YONDER_INVALID_INPUT, "`visit`");
    FAILS(yonder_batch(NULL, 0, 2), YONDER_INVALID_INPUT, "`flags`");
    OK(yonder_read(region, 0, NULL, 0));
    OK(yonder_batch(NULL, 0, 0));
    OK(yonder_region_close(region));
}

static void negative_lengths_are_refused(yonder_client_t client) {
    const yonder_region_t region = new_region(client, NULL, 64);
    const size_t minus_8 = (size_t)-8;
    uint64_t word = 0;
    yonder_region_t other;
    yonder_buffer_t buffer;
    yonder_pending_t pending;
    FAILS(yonder_expose(client, &word, minus_8, NULL, NULL, &other), YONDER_OUT_OF_RANGE, "length");
    FAILS(yonder_fill(region, 16, minus_8, 1), YONDER_OUT_OF_RANGE, "64");
    FAILS(yonder_copy_to(region, 16, minus_8, region, 16), YONDER_OUT_OF_RANGE, "64");
    FAILS(yonder_move_range_to(region, 16, minus_8, "n1"), YONDER_OUT_OF_RANGE, "64");
    FAILS(yonder_create(client, NULL, minus_8, NULL, &other), YONDER_OUT_OF_MEMORY, "");
    FAILS(yonder_buffer_new(client, minus_8, &buffer), YONDER_OUT_OF_MEMORY, "");
    OK(yonder_done_with(region, 16, minus_8));
    OK(yonder_buffer_new(client, 64, &buffer));
    FAILS(yonder_read_async(region, 0, (char *)buffer.data + 16, minus_8, &buffer, &pending),
          YONDER_OUT_OF_RANGE, "not inside");
    OK(yonder_buffer_close(buffer));
    OK(yonder_region_close(region));
}

static void options_of_a_later_version_work_unless_they_are_set(yonder_client_t client) {
    struct {
        yonder_region_options_t known;
        uint64_t later;
    } options = {0};
    yonder_region_t region;
    FAILS(yonder_create(client, NULL, 8, &options.known, &region), YONDER_INVALID_INPUT,
          "struct_size");
    options.known.struct_size = sizeof options - 4;
    FAILS(yonder_create(client, NULL, 8, &options.known, &region), YONDER_INVALID_INPUT,
          "struct_size");
    options.known.struct_size = sizeof options;
    OK(yonder_create(client, NULL, 8, &options.known, &region));
    OK(yonder_region_close(region));
    options.later = 1;
    FAILS(yonder_create(client, NULL, 8, &options.known, &region), YONDER_UNSUPPORTED, "later");
    CHECK(strcmp(yonder_version(), YONDER_VERSION) == 0);
}

static void a_guest_takes_its_options(yonder_client_t client) {
    yonder_embed_options_t options = {.struct_size = sizeof options,
                                      .name = is_embedded ? "guest-e" : "guest-a",
                                      .memory = 4 << 20,
                                      .transport = 9};
    FAILS(yonder_embed(&options, &client), YONDER_INVALID_INPUT, "`transport` cannot be 9");
    options.transport = YONDER_LINK_AUTO;
    OK(yonder_embed(&options, &client));
    char name[YONDER_NAME_SIZE];
    OK(yonder_client_node_name(client, name, sizeof name));
    CHECK(strcmp(name, options.name) == 0);
    yonder_buffer_t buffer;
    FAILS(yonder_buffer_new(client, 8 << 20, &buffer), YONDER_OUT_OF_MEMORY, "4194304");
    OK(yonder_client_close(client));
}

static void *attach_and_close(void *options) {
    yonder_client_t client;
    OK(yonder_attach(options, &client));
    OK(yonder_client_close(client));
    return NULL;
}

static void an_attach_waits_for_its_daemon(yonder_client_t client) {
    yonder_attach_options_t options = {sizeof options, late_dir(), NULL, YONDER_FOREVER};
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, attach_and_close, &options) == 0);
    reveal_late(options.dir);
    pthread_join(waiter, NULL);

    options.wait_us = -3;
    FAILS(yonder_attach(&options, &client), YONDER_INVALID_INPUT, "timeout");
    // What lies beyond a shorter struct is not read.
    options.struct_size = offsetof(yonder_attach_options_t, wait_us);
    attach_and_close(&options);
}

enum { RACERS = 3, RACE_BYTES = 1 << 20 };

typedef struct {
    yonder_region_t region;
    int reading, closers;
} race;

static void *read_until_closed(void *argument) {
    race *shared = argument;
    char *into = malloc(RACE_BYTES);
    for (int reads = 0; yonder_read(shared->region, 0, into, RACE_BYTES) == YONDER_OK; reads++) {
        // The first read of a thread takes another path than the rest.
        if (reads == 1 && __atomic_add_fetch(&shared->reading, 1, __ATOMIC_SEQ_CST) >= RACERS - 1) {
            const bool closed = yonder_region_close(shared->region) == YONDER_OK;
            __atomic_add_fetch(&shared->closers, closed, __ATOMIC_SEQ_CST);
        }
    }
    CHECK(strstr(yonder_error_message(), "has been closed"));
    free(into);
    return NULL;
}

// The region is all that keeps its client, so closing it unmaps the memory that others are reading.
static void a_close_races_with_reads_and_another_close(yonder_client_t unused) {
    (void)unused;
    for (int round = 0; round < 8; round++) {
        const yonder_client_t owner = new_peer();
        race shared = {new_region(owner, NULL, RACE_BYTES), 0, 0};
        OK(yonder_client_close(owner));
        pthread_t racers[RACERS];
        for (int i = 0; i < RACERS; i++) {
            CHECK(pthread_create(&racers[i], NULL, read_until_closed, &shared) == 0);
        }
        for (int i = 0; i < RACERS; i++) {
            pthread_join(racers[i], NULL);
        }
        CHECK(shared.closers == 1);
    }
}

static void *receive_until_closed(void *service) {
    yonder_request_t request;
    OK(yonder_receive(*(yonder_service_t *)service, YONDER_FOREVER, &request));
    OK(yonder_reply(request, NULL, 0));
    const yonder_status_t end =
        yonder_reply_and_receive(*(yonder_service_t *)service, &request, NULL, 0, YONDER_FOREVER);
    CHECK(request.id == 0 ? end == YONDER_INVALID_INPUT : end == YONDER_BAD_HANDLE);
    yonder_request_close(request);
    const yonder_status_t last =
        yonder_receive(*(yonder_service_t *)service, YONDER_FOREVER, &request);
    CHECK(last == YONDER_STALE || last == YONDER_BAD_HANDLE);
    return NULL;
}

static void a_close_ends_another_threads_receive(yonder_client_t client) {
    yonder_service_t service;
    yonder_target_t target;
    yonder_reply_t reply;
    pthread_t receiver;
    OK(yonder_serve(client, "closing", NULL, &service));
    CHECK(pthread_create(&receiver, NULL, receive_until_closed, &service) == 0);
    OK(yonder_connect(client, "closing", &target));
    OK(yonder_call(target, NULL, 0, &reply));
    OK(yonder_reply_close(reply));
    OK(yonder_target_close(target));
    OK(yonder_service_close(service));
    pthread_join(receiver, NULL);
    FAILS(yonder_connect(client, "closing", &target), YONDER_NOT_FOUND, "closing");
}

const test_case handle_cases[] = {
    CASE(wrong_handles_are_refused),
    CASE(wrong_pointers_and_numbers_are_refused),
    CASE(negative_lengths_are_refused),
    CASE(options_of_a_later_version_work_unless_they_are_set),
    CASE(a_guest_takes_its_options),
    CASE(an_attach_waits_for_its_daemon),
    CASE(a_close_races_with_reads_and_another_close),
    CASE(a_close_ends_another_threads_receive),
    {0},
};
