from compatibility import c
from compatibility.tests.planting import Change, misjudged

SOURCE = """
#define IT_H
#define IT_VERSION "0.1.0"
#define IT_LIMIT 8
enum it_status_t { IT_OK = 0, IT_BUSY, IT_GONE };
typedef uint64_t it_region_t;
typedef struct it_range_t { uint64_t start; uint64_t len; } it_range_t;
typedef struct it_options_t { size_t struct_size; uint32_t depth; } it_options_t;
typedef struct it_info_t { const char *name; } it_info_t;
typedef void (*it_info_visitor_t)(void *context, const it_info_t *info);
int it_read(it_region_t region, const it_range_t *range, const it_options_t *options);
"""

CHANGES = [
    Change("break", "it_read", "it_get"),
    Change("break", "int it_read", "long it_read"),
    Change("break", "*options)", "*options, int flags)"),
    Change("break", "const it_range_t *", "it_range_t *"),
    Change("break", "IT_LIMIT 8", "IT_LIMIT 9"),
    Change("break", "IT_BUSY,", "IT_NEW, IT_BUSY,"),
    Change("break", "uint64_t it_region_t", "uint32_t it_region_t"),
    Change("break", "uint64_t start; uint64_t len;", "uint64_t len; uint64_t start;"),
    Change("break", "uint64_t len;", "uint64_t len; uint8_t more;"),
    Change("break", "uint32_t depth;", "uint32_t width; uint32_t depth;"),
    Change("break", "void *context, ", ""),
    Change("addition", "uint32_t depth;", "uint32_t depth; uint32_t width;"),
    Change("addition", "*name;", "*name; int more;"),
    Change("addition", "IT_GONE", "IT_GONE, IT_NEW"),
    Change("addition", "int it_read", "void it_close(void); int it_read"),
    Change("same", "it_region_t region", "it_region_t /* Words. */ handle"),
    Change("same", "0.1.0", "0.2.0"),
]


def test_planted_changes() -> None:
    assert misjudged(SOURCE, CHANGES, lambda each: [list(c.header(it)) for it in each]) == []
