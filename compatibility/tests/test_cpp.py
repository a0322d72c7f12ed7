from pathlib import Path

from compatibility import cpp
from compatibility.tests.planting import Change, misjudged

SOURCE = """
namespace it {
namespace detail {
class Handle { public: void close(); };
inline int helper() { return 1; }
}
enum class Side { left, right };
struct Options { int depth = 1; bool fast = false; };
class Region : public detail::Handle {
  public:
    explicit Region(int id) : id_{id} {}
    int size() const noexcept { return id_; }
    template <class T> T read(size_t at, int flags = 0) { return T{}; }
  private:
    int id_;
};
inline Region open(const char *name) { return Region(1); }
}
"""

CHANGES = [
    Change("break", "Region open", "Region attach"),
    Change("break", "*name)", "*name, int flags)"),
    Change("break", "void close();", ""),
    Change("break", ": public detail", ": private detail"),
    Change("break", "class Region :", "class Region final :"),
    Change("break", "size() const", "size()"),
    Change("break", " noexcept", ""),
    Change("break", "int flags = 0", "int flags"),
    Change("break", "int flags = 0", "int flags = 1"),
    Change("break", "    template", "  private: template"),
    Change("break", "left, right", "right, left"),
    Change("break", "int depth = 1;", "int width; int depth = 1;"),
    Change("addition", "fast = false;", "fast = false; int width;"),
    Change("addition", "*name)", "*name, int flags = 0)"),
    Change("addition", "left, right", "left, right, up"),
    Change("same", "int id_;", "long id_; void hidden();"),
    Change("same", "int helper()", "long other()"),
    Change("same", "size_t at", "size_t offset"),
]


def test_planted_changes(tmp_path: Path) -> None:
    def read(source: str) -> list[str]:
        (tmp_path / "it.hpp").write_text(source)
        return list(cpp.headers(tmp_path))

    assert misjudged(SOURCE, CHANGES, lambda each: list(map(read, each))) == []
