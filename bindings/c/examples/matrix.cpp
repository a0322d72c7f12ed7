// Three processes raise a matrix to the eighth power, by squaring it in a shared space.
// Run inside a cluster: yonder up -- ./matrix-cpp
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cassert>
#include <cstdio>
#include <yonder.hpp>

constexpr std::size_t workers = 3, n = 120, rows = n / workers;
using Matrix = std::array<std::array<double, n>, n>;

static void work(const yonder::Client &client, std::size_t worker) {
    const auto space = client.open_space("powers");
    const auto barrier = client.barrier("powers", workers);
    Matrix *powers = space.data<Matrix>();
    const std::size_t first = worker * rows;

    for (int step = 0; step < 4; step++) {
        auto hold = space.acquire_at(&powers[step][first], rows);
        for (std::size_t i = first; i < first + rows; i++) {
            if (step == 0) {
                powers[0][i][(i + 1) % n] = 2;  // It shifts by one place, and doubles.
            }
            for (std::size_t k = 0; step > 0 && k < n; k++) {
                for (std::size_t j = 0; j < n; j++) {
                    powers[step][i][j] += powers[step - 1][i][k] * powers[step - 1][k][j];
                }
            }
        }
        hold.release();
        space.barrier(barrier);
    }
    for (std::size_t i = 0; i < n; i++) {
        assert(powers[3][i][(i + 8) % n] == 256);
    }
    barrier.wait();  // A home's pages go with it, so all stay until the result has been read.
}

int main() {
    // Each process starts the next, before it has any threads.
    std::size_t worker = 0;
    while (worker + 1 < workers && fork() == 0) {
        worker++;
    }
    const auto client = yonder::attach();
    const auto home = worker == 0 ? client.create_home("powers", 4 * sizeof(Matrix), {workers})
                                  : client.join_home("powers");
    work(client, worker);

    int status = 0;
    wait(&status);
    if (worker == 0 && status == 0) {
        std::printf("%zu processes multiplied matrices of %zu by %zu\n", workers, n, n);
    }
    return status != 0;
}
