#include "harness.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

bool is_embedded;

void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: failed: %s\nthe last error: %s\n", file, line, what,
            yonder_error_message());
    _exit(1);
}

void expect(const char *file, int line, const char *call, yonder_status_t found,
            yonder_status_t wanted, const char *cause) {
    if (found != wanted || (cause && !strstr(yonder_error_message(), cause))) {
        fprintf(stderr, "status %d, wanted %d (%s)\n", found, wanted, cause ? cause : "success");
        fail(file, line, call);
    }
}

void keep_waiting(int64_t *deadline) {
    *deadline = *deadline ? *deadline : time(NULL) + PATIENCE_US / 1000000;
    CHECK(time(NULL) < *deadline);
    usleep(200);
}

static yonder_client_t attach(const char *dir, const char *via) {
    yonder_client_t client;
    OK(yonder_attach(&(yonder_attach_options_t){sizeof(yonder_attach_options_t), dir, via, 0},
                     &client));
    return client;
}

yonder_client_t new_peer(void) { return attach(NULL, "n2"); }

yonder_client_t new_stranger(void) {
    const char *dir = getenv("OTHER_TENANT_DIR");
    CHECK(dir);
    return attach(dir, NULL);
}

const char *late_dir(void) {
    static char path[256];
    snprintf(path, sizeof path, "%s-late-%d-%d", getenv("OTHER_TENANT_DIR"), getpid(), is_embedded);
    return path;
}

void reveal_late(const char *dir) {
    const yonder_attach_options_t briefly = {sizeof briefly, dir, NULL, 100000};
    const char *cluster = getenv("YONDER_DIR");
    yonder_client_t client;
    FAILS(yonder_attach(&briefly, &client), YONDER_UNREACHABLE, "no node is running");
    CHECK(cluster && symlink(cluster, dir) == 0);
}

yonder_region_t new_region(yonder_client_t client, const char *name, uint64_t size) {
    const char *nodes[] = {"n2"};
    const yonder_region_options_t options = {sizeof options, nodes, 1, 0, YONDER_TIED_TO_CLIENT};
    yonder_region_t region;
    OK(yonder_create(client, name, size, &options, &region));
    return region;
}

uint64_t word_at(yonder_region_t region, uint64_t offset) {
    uint64_t word;
    OK(yonder_read(region, offset, &word, sizeof word));
    return word;
}

void await_readable(int fd) {
    CHECK(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_US / 1000) == 1);
}

// An argument chooses the cases whose names hold it.
int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int kind = 0; kind < 2; kind++) {
        is_embedded = kind == 1;
        yonder_client_t client;
        OK(is_embedded ? yonder_embed(NULL, &client) : yonder_attach(NULL, &client));
        for (const test_case *const *suite = suites; *suite; suite++) {
            for (const test_case *each = *suite; each->name; each++) {
                if (count < 2 || strstr(each->name, arguments[1])) {
                    each->run(client);
                    printf("ok %s, %s\n", each->name, is_embedded ? "embedded" : "attached");
                }
            }
        }
        OK(yonder_client_close(client));
    }
}
