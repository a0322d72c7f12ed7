// Durable regions. The cluster's daemons have a data folder.
#include "harness.h"

static yonder_status_t create_durable(yonder_client_t client, const char *name, const char *node,
                                      yonder_region_t *region) {
    const yonder_region_options_t options = {sizeof options, &node, 1, 0, YONDER_DURABLE};
    return yonder_create(client, name, 4096, &options, region);
}

static void see(void *durable, const yonder_region_info_t *info) {
    *(bool *)durable = info->durable;
}

static bool is_durable(yonder_region_t region) {
    bool said, listed;
    OK(yonder_region_is_durable(region, &said));
    OK(yonder_region_info(region, see, &listed));
    CHECK(said == listed);
    return said;
}

static void persisting_checks_its_region_and_ranges(yonder_client_t client) {
    yonder_region_t region = new_region(client, NULL, 8);
    CHECK(!is_durable(region));
    FAILS(yonder_persist(region, 0, 8), YONDER_UNSUPPORTED, "not created durable");
    OK(yonder_region_close(region));
    FAILS(create_durable(client, NULL, "n2", &region), YONDER_INVALID_INPUT, "must have a name");

    OK(create_durable(client, "kept", "n2", &region));
    CHECK(is_durable(region));
    OK(yonder_persist(region, 0, 4096));
    OK(yonder_persist_ranges(region, NULL, 0));
    FAILS(yonder_persist(region, 4090, 7), YONDER_OUT_OF_RANGE, "4096");
    FAILS(yonder_persist_ranges(region, NULL, 1), YONDER_INVALID_INPUT, "`ranges`");
    FAILS(yonder_persist_ranges(region, &(yonder_range_t){8, UINT64_MAX}, 1), YONDER_OUT_OF_RANGE,
          "at 8");
    OK(yonder_region_free(region));
    FAILS(yonder_persist(region, 0, 8), YONDER_BAD_HANDLE, "closed");
}

static void what_was_persisted_outlasts_its_node(yonder_client_t client) {
    const yonder_embed_options_t options = {.struct_size = sizeof options,
                                            .name = is_embedded ? "keeper-e" : "keeper-a",
                                            .data = getenv("DATA_DIR")};
    yonder_client_t keeper;
    yonder_region_t region;
    OK(yonder_embed(&options, &keeper));
    OK(create_durable(keeper, "journal", options.name, &region));
    for (uint64_t offset = 0; offset < 4096; offset += 1024) {
        OK(yonder_fetch_add(region, offset, offset + 1, NULL));
    }
    OK(yonder_persist(region, 0, 8));
    OK(yonder_persist_ranges(region, (yonder_range_t[]){{1024, 8}, {3072, 8}}, 2));
    OK(yonder_region_close(region));
    OK(yonder_client_close(keeper));

    OK(yonder_embed(&options, &keeper));
    UNTIL(yonder_open(client, "journal", &region) == YONDER_OK) {}
    CHECK(word_at(region, 0) == 1 && word_at(region, 1024) == 1025);
    CHECK(word_at(region, 3072) == 3073 && is_durable(region));
    OK(yonder_region_free(region));
    OK(yonder_client_close(keeper));
}

const test_case durable_cases[] = {
    CASE(persisting_checks_its_region_and_ranges),
    CASE(what_was_persisted_outlasts_its_node),
    {0},
};
