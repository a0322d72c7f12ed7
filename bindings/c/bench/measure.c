// As measure.rs.
#include <assert.h>
#include <string.h>
#include <time.h>

#include "../examples/must.h"

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void read_often(yonder_region_t region, void *into, size_t size, long count) {
    for (long i = 0; i < count; i++) {
        must(yonder_read(region, 0, into, size));
    }
}

static void call_often(yonder_target_t target, const void *data, size_t size, long count) {
    for (long i = 0; i < count; i++) {
        yonder_reply_t reply;
        must(yonder_call(target, data, size, &reply));
        assert(reply.len == size);
        must(yonder_reply_close(reply));
    }
}

int main(int given, char **arguments) {
    assert(given == 5);
    const bool reads = strcmp(arguments[1], "read") == 0;
    const size_t size = strtoul(arguments[2], NULL, 10);
    const long count = strtol(arguments[3], NULL, 10);
    yonder_client_t client;
    yonder_buffer_t buffer;
    yonder_region_t region = {0};
    yonder_target_t target = {0};
    must(yonder_attach(NULL, &client));
    must(yonder_buffer_new(client, size, &buffer));
    must(reads ? yonder_open(client, arguments[4], &region)
               : yonder_connect(client, arguments[4], &target));

    double start = 0;
    for (int is_timed = 0; is_timed < 2; is_timed++) {
        const long round = is_timed ? count : count / 10;
        start = now_ns();
        reads ? read_often(region, buffer.data, size, round)
              : call_often(target, buffer.data, size, round);
    }
    printf("%f\n", (now_ns() - start) / (double)count);
    assert(!reads || ((char *)buffer.data)[size - 1] == 'y');
}
