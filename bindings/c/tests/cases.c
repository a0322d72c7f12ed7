#include "harness.h"

extern const test_case handle_cases[], region_cases[], service_cases[], sync_cases[],
    record_cases[], segment_cases[], migration_cases[], durable_cases[], store_cases[], log_cases[],
    space_cases[];
const test_case *const suites[] = {handle_cases, region_cases,  service_cases,   sync_cases,
                                   record_cases, segment_cases, migration_cases, durable_cases,
                                   store_cases,  log_cases,     space_cases,     NULL};
