// What happens between processes. This program also tries the static library.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

static void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void a_child_is_refused_its_parents_handles(yonder_client_t client) {
    const yonder_region_t region = new_region(client, "family", 8);
    OK(yonder_fetch_add(region, 0, 1, NULL));
    const pid_t child = fork();
    if (child == 0) {
        yonder_client_t own;
        yonder_region_t opened;
        FAILS(yonder_fetch_add(region, 0, 100, NULL), YONDER_FORKED, "before a fork");
        FAILS(yonder_open(client, "family", &opened), YONDER_FORKED, "before a fork");
        OK(yonder_attach(NULL, &own));
        OK(yonder_open(own, "family", &opened));
        OK(yonder_fetch_add(opened, 0, 10, NULL));
        FAILS(yonder_region_free(region), YONDER_FORKED, "before a fork");
        FAILS(yonder_client_close(client), YONDER_FORKED, "before a fork");
        exit(0);
    }
    await_success(child);
    CHECK(word_at(region, 0) == 11);
    OK(yonder_region_free(region));
}

// It opens the same handles in the same order each time, so only the process tells them apart.
static void a_handle_of_another_process_is_refused(yonder_client_t client) {
    const char *given = getenv("FOREIGN_HANDLE");
    if (given) {
        CHECK(is_embedded ||
              yonder_settle((yonder_client_t){strtoull(given, NULL, 10)}) == YONDER_BAD_HANDLE);
        return;
    }
    char setting[64];
    snprintf(setting, sizeof setting, "%llu", (unsigned long long)client.id);
    CHECK(setenv("FOREIGN_HANDLE", setting, 1) == 0);
    const pid_t child = fork();
    if (child == 0) {
        CHECK(freopen("/dev/null", "w", stdout));
        execl("/proc/self/exe", "process-tests", __func__, (char *)NULL);
        _exit(1);
    }
    await_success(child);
    CHECK(unsetenv("FOREIGN_HANDLE") == 0);
}

// Unlike Rust, C leaves SIGPIPE fatal.
static void a_servers_death_is_an_error_and_no_signal(yonder_client_t client) {
    int ready[2];
    yonder_address_t address;
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR && pipe(ready) == 0);
    const pid_t child = fork();
    if (child == 0) {
        yonder_service_t service;
        yonder_request_t request;
        OK(yonder_embed(NULL, &client));
        OK(yonder_serve(client, NULL, NULL, &service));
        OK(yonder_service_address(service, &address));
        CHECK(write(ready[1], &address, sizeof address) == sizeof address);
        OK(yonder_receive(service, PATIENCE_US, &request));
        _exit(0);
    }
    yonder_target_t target, hasty;
    yonder_reply_t reply;
    await_readable(ready[0]);
    CHECK(read(ready[0], &address, sizeof address) == sizeof address);
    OK(yonder_connect_to(client, address, &target));
    CHECK(yonder_call(target, "die", 3, &reply) == YONDER_UNREACHABLE);
    CHECK(yonder_error_may_have_happened());
    await_success(child);
    OK(yonder_target_with_timeout(target, 20000, &hasty));
    CHECK(yonder_call(hasty, "more", 4, &reply) != YONDER_OK);
    OK(yonder_target_close(hasty));
    OK(yonder_target_close(target));
    CHECK(close(ready[0]) == 0 && close(ready[1]) == 0);
}

static const test_case cases[] = {
    CASE(a_child_is_refused_its_parents_handles),
    CASE(a_handle_of_another_process_is_refused),
    CASE(a_servers_death_is_an_error_and_no_signal),
    {0},
};
const test_case *const suites[] = {cases, NULL};
