// Prints the layouts of types that must not be taken for one another.
#include <cstdio>
#include <yonder/migratable.hpp>
#include <yonder/sequences.hpp>

enum class Suit : uint8_t {};
enum class Rank : uint8_t {};

struct Point {
    float x, y;
    char tag[4];
};
template <>
struct yonder::Portable<Point> : Fields<&Point::x, &Point::y, &Point::tag> {};

template <class... Types>
void print() {
    (std::puts(yonder::Migratable<Types>::layout().c_str()), ...);
}

int main() {
    print<yonder::Vector<Point>, yonder::Vector<float>, uint32_t, int32_t, uint64_t, float, Suit,
          Rank, uint8_t, bool, std::array<char, 4>, std::array<char, 5>, std::pair<char, int>,
          std::pair<int, char>>();
}
