// The examples' way with an error: say why, and end the program.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <yonder.h>

static inline void must(yonder_status_t status) {
    if (status != YONDER_OK) {
        fprintf(stderr, "%s\n", yonder_error_message());
        exit(1);
    }
}
