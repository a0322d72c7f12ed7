// Each line that ends in a comment must fail a static_assert that says those words.
#include <functional>
#include <memory_resource>
#include <yonder.hpp>

struct Unvouched {
    int number;
};
struct Shape {
    virtual int sides();
};
struct Linked {
    Linked *next;
};
struct Unaware {
    yonder::Vector<int> numbers;
};
template <>
struct yonder::Portable<Shape> : Fields<> {};
template <>
struct yonder::Portable<Linked> : Fields<&Linked::next> {};
template <>
struct yonder::Portable<Unaware> : Fields<&Unaware::numbers> {};

template <class T>
using Root = yonder::Migratable<T>;
using yonder::Map, yonder::String, yonder::UnorderedMap, yonder::Vector;

void refused(const yonder::Arena &arena, const yonder::Inbox &inbox) {
    arena.create<int *>("", 1);                    // a pointer may lead outside
    inbox.receive_as<void (*)()>();                // a pointer may lead outside
    Root<Linked>::layout();                        // a pointer may lead outside
    Root<std::array<long *, 2>>::layout();         // a pointer may lead outside
    Root<std::string>::layout();                   // use yonder::String
    Root<std::string_view>::layout();              // use yonder::String
    Root<Map<int, std::vector<int>>>::layout();    // use yonder::String
    Root<std::pmr::vector<int>>::layout();         // use yonder::String
    Root<Vector<std::shared_ptr<int>>>::layout();  // use yonder::String
    Root<std::unique_ptr<int>>::layout();          // use yonder::String
    Root<std::function<void()>>::layout();         // use yonder::String
    Root<UnorderedMap<int, Unvouched>>::layout();  // specialize yonder::Portable
    Root<Shape>::layout();                         // virtual functions
    Root<Unaware>::layout();                       // unless it has an allocator_type
    Root<std::pair<int, String>>::layout();        // an array or pair of what owns memory
}

// These must fail too, though GCC names no line of this file for them.
void loose(yonder::Heap heap) { Vector<const char *> names(heap); }
String copied(const String &text) { return text; }
