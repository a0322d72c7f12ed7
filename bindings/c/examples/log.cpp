// Run inside a cluster: yonder up -- ./log-cpp
#include <iostream>
#include <yonder.hpp>

int main() {
    const auto client = yonder::attach();
    yonder::LogOptions options;
    options.overwrite = true;
    const auto log = client.create_log("ledger", 1 << 20, options);

    log.append("an old entry");
    // A reader sees both entries or neither.
    log.trim(log.commit({"debit 7", "credit 7"}));

    const auto reader = client.open_log("ledger").read();
    while (const auto entry = reader.next()) {
        std::cout << entry->bytes << (entry->ends_transaction ? "\n" : ", ");
    }
    client.free_log("ledger");
}
