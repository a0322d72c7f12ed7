#include "harness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ;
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

void skip(const char *reason) {
    fprintf(stderr, "SKIPPED a test: %s\n", reason);
    CHECK(!getenv("CI"));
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

yonder_arena_t new_arena(yonder_client_t client) {
    yonder_arena_t arena;
    OK(yonder_arena_open(client, NULL, &arena));
    return arena;
}

yonder_segment_t new_segment(yonder_arena_t arena, const char *name, size_t size) {
    yonder_segment_t segment;
    OK(yonder_segment_allocate(arena, name, size, &segment));
    return segment;
}

void connect_once_open(yonder_segment_t segment, const char *inbox) {
    yonder_status_t status;
    UNTIL((status = yonder_segment_connect(segment, inbox)) != YONDER_NOT_FOUND) { usleep(2000); }
    OK(status);
}

// The kernel reports what a load would die of.
bool faults(const void *address) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    const bool is_refused = write(ends[1], address, 1) < 0 && errno == EFAULT;
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    return is_refused;
}

// Functions keep their distances in every run, so that from this one names the role.
pid_t start_partner(void (*role)(yonder_client_t client)) {
    char terms[64];
    const intptr_t origin = (intptr_t)start_partner;
    snprintf(terms, sizeof terms, "%d %jd %jd", is_embedded, (intmax_t)origin,
             (intmax_t)((intptr_t)role - origin));
    char *const arguments[] = {"partner", "--partner", terms, NULL};
    pid_t partner;
    CHECK(posix_spawn(&partner, "/proc/self/exe", NULL, NULL, arguments, environ) == 0);
    return partner;
}

// Two guests that were free to choose would share memory, whatever the daemons use.
static yonder_client_t embed_with_the_clusters_link(void) {
    const char *const names[] = {"auto", "shm", "tcp", "verbs"}, *link = getenv("CLUSTER_LINK");
    yonder_embed_options_t options = {.struct_size = sizeof options};
    while (link && strcmp(link, names[options.transport]) != 0) {
        options.transport++;
        CHECK(options.transport <= YONDER_LINK_VERBS);
    }
    yonder_client_t client;
    OK(yonder_embed(&options, &client));
    return client;
}

static void be_partner(char *terms) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    const intptr_t origin = (intptr_t)start_partner;
    is_embedded = strtol(terms, &terms, 10);
    if (strtoll(terms, &terms, 10) == origin) {
        skip("addresses are not randomized here, so a pointer into the program would go unnoticed");
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void (*role)(yonder_client_t) = (void (*)(yonder_client_t))(origin + strtoll(terms, NULL, 10));
    const yonder_client_t client = is_embedded ? embed_with_the_clusters_link() : new_peer();
    role(client);
    OK(yonder_client_close(client));
}

void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// An argument chooses the cases whose names hold it.
int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (count == 3 && strcmp(arguments[1], "--partner") == 0) {
        be_partner(arguments[2]);
        return 0;
    }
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
