// Runs cases inside `yonder up`, once with an attached client and once with an embedded one.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <yonder.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *name;
    void (*run)(yonder_client_t client);
} test_case;

// Each program has one list of lists. Both end with zeros.
extern const test_case *const suites[];
extern bool is_embedded;

__attribute__((noreturn)) void fail(const char *file, int line, const char *what);
void expect(const char *file, int line, const char *call, yonder_status_t found,
            yonder_status_t wanted, const char *cause);
// Fails the test if a loop that began with `*deadline` at 0 has gone on for a minute.
void keep_waiting(int64_t *deadline);
// Says that the rest of a case cannot run here, which fails it in CI.
void skip(const char *reason);

// Starts this program anew, at other addresses, to run only `role`. Its client is of this case's
// kind, and if attached, at n2.
pid_t start_partner(void (*role)(yonder_client_t client));
void await_success(pid_t child);

// Another client of this tenant, at n2.
yonder_client_t new_peer(void);
// A client of the tenant `other`.
yonder_client_t new_stranger(void);
// A path where nothing is yet.
const char *late_dir(void);
// Fails to attach there for a while, and then makes it lead to this cluster's folder.
void reveal_late(const char *dir);
// A region on n2. With a name, it is tied to its client.
yonder_region_t new_region(yonder_client_t client, const char *name, uint64_t size);
uint64_t word_at(yonder_region_t region, uint64_t offset);
void await_readable(int fd);
yonder_arena_t new_arena(yonder_client_t client);
yonder_segment_t new_segment(yonder_arena_t arena, const char *name, size_t size);
// Connects as soon as a partner has opened the inbox.
void connect_once_open(yonder_segment_t segment, const char *inbox);
bool faults(const void *address);

#ifdef __cplusplus
}
#endif

#define CASE(function) \
    { #function, function }
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) expect(__FILE__, __LINE__, #call, (call), YONDER_OK, NULL)
// The error's message must name the cause.
#define FAILS(call, status, cause) expect(__FILE__, __LINE__, #call, (call), status, cause)
#define UNTIL(condition) for (int64_t deadline = 0; !(condition); keep_waiting(&deadline))
#define PATIENCE_US ((int64_t)60 * 1000 * 1000)
