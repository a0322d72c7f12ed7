// What happens between processes, and to a whole one. This program also tries the static library.
#include <errno.h>
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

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

static void a_handle_of_a_sibling_is_refused(yonder_client_t unused) {
    (void)unused;
    int channel[2];
    CHECK(pipe(channel) == 0);
    for (int is_second = 0; is_second < 2; is_second++) {
        const pid_t child = fork();
        if (child == 0) {
            yonder_notifier_t own, other;
            OK(yonder_notifier_new(&own));
            if (is_second) {
                CHECK(read(channel[0], &other, sizeof other) == sizeof other);
                FAILS(yonder_notifier_clear(other), YONDER_BAD_HANDLE, "a notifier");
            } else {
                CHECK(write(channel[1], &own, sizeof own) == sizeof own);
            }
            _exit(0);
        }
        await_success(child);
    }
    CHECK(close(channel[0]) == 0 && close(channel[1]) == 0);
}

static void *make_a_handle(void *is_made) {
    yonder_notifier_t notifier;
    OK(yonder_notifier_new(&notifier));
    __atomic_store_n((bool *)is_made, true, __ATOMIC_SEQ_CST);
    return NULL;
}

// This comes before `main`, which makes a client.
__attribute__((constructor)) static void fork_beside_the_first_call_if_asked(void) {
    if (!getenv("FORK_AT_ONCE")) {
        return;
    }
    bool is_made = false;
    pthread_t first;
    CHECK(pthread_create(&first, NULL, make_a_handle, &is_made) == 0);
    for (int forks = 0; forks < 100 && !__atomic_load_n(&is_made, __ATOMIC_SEQ_CST); forks++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_US / 1000000);
            make_a_handle(&is_made);
            _exit(0);
        }
        await_success(child);
    }
    _exit(0);
}

static void a_fork_races_with_the_first_call(yonder_client_t unused) {
    (void)unused;
    const pid_t child = fork();
    if (child == 0) {
        execle("/proc/self/exe", "process-tests", (char *)NULL, (char *[]){"FORK_AT_ONCE=1", NULL});
        _exit(1);
    }
    await_success(child);
}

static pthread_key_t at_its_end;

static void add_one(void *region) { OK(yonder_fetch_add(*(yonder_region_t *)region, 0, 1, NULL)); }

static void *add_one_later(void *region) {
    CHECK(pthread_setspecific(at_its_end, region) == 0);
    return NULL;
}

// A key's destructor runs after those of thread-local values, which lie in the thread's stack.
static void a_threads_first_call_comes_as_it_ends(yonder_client_t client) {
    enum { LEN = 1 << 20 };
    yonder_region_t region = new_region(client, NULL, 8);
    void *stack = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(stack != MAP_FAILED && pthread_key_create(&at_its_end, add_one) == 0);
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, stack, LEN));
    CHECK(pthread_create(&thread, &attributes, add_one_later, &region) == 0);
    CHECK(pthread_join(thread, NULL) == 0 && mprotect(stack, LEN, PROT_NONE) == 0);
    CHECK(word_at(region, 0) == 1);
    OK(yonder_region_close(region));
}

static void *add_one_and_stay(void *region) {
    add_one(region);
    pause();
    return NULL;
}

static void forbid_membarrier(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

static void count_of_odd_size(void *count, const yonder_region_info_t *region) {
    *(int *)count += region->size == 24U + is_embedded;
}

static void a_region_outlasts_a_close_that_cannot_fence(yonder_client_t client) {
    const pid_t child = fork();
    if (child == 0) {
        client = new_peer();
        yonder_region_t region = new_region(client, NULL, 24U + is_embedded);
        const bool had_fences = !syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
        pthread_t user;
        int left = 0;
        CHECK(pthread_create(&user, NULL, add_one_and_stay, &region) == 0);
        UNTIL(word_at(region, 0) == 1) {}
        forbid_membarrier();
        const yonder_status_t status = yonder_region_close(region);
        OK(yonder_list_regions(client, count_of_odd_size, &left));
        CHECK(left == had_fences && status == (had_fences ? YONDER_IO : YONDER_OK));
        _exit(0);
    }
    await_success(child);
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
    CASE(a_handle_of_a_sibling_is_refused),
    CASE(a_fork_races_with_the_first_call),
    CASE(a_threads_first_call_comes_as_it_ends),
    CASE(a_region_outlasts_a_close_that_cannot_fence),
    CASE(a_servers_death_is_an_error_and_no_signal),
    {0},
};
const test_case *const suites[] = {cases, NULL};
