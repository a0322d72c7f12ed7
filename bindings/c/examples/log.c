// Run inside a cluster: yonder up -- ./log-c
#include "must.h"

int main(void) {
    yonder_client_t client;
    yonder_log_t log;
    must(yonder_attach(NULL, &client));
    must(yonder_log_create(client, "ledger", 1 << 20, NULL, &log));

    // A reader sees both entries or neither.
    const yonder_bytes_t transfer[] = {{"debit 7", 7}, {"credit 7", 8}};
    must(yonder_log_commit(log, transfer, 2, NULL));

    yonder_log_reader_t reader;
    yonder_log_entry_t entry;
    yonder_status_t status;
    must(yonder_log_read(log, YONDER_OLDEST, &reader));
    while ((status = yonder_log_reader_next(reader, YONDER_DEFAULT_TIMEOUT, &entry)) == YONDER_OK) {
        printf("%.*s%s", (int)entry.len, (const char *)entry.data,
               entry.ends_transaction ? "\n" : ", ");
    }
    must(status == YONDER_NOT_READY ? YONDER_OK : status);

    must(yonder_log_reader_close(reader));
    must(yonder_log_close(log));
    must(yonder_log_free(client, "ledger"));
    must(yonder_client_close(client));
}
