// What the harness adds for C++.
#pragma once

#include <yonder.hpp>

#include "harness.h"

extern const test_case container_cases[], migratable_cases[];

template <void (*Case)(const yonder::Client &)>
void wrapped(yonder_client_t raw) {
    yonder::Client client(raw);
    Case(client);
    client.detach();
}

#define CPP_CASE(function) \
    { #function, wrapped < function> }

#define THROWS(Type, work)                     \
    try {                                      \
        (void)(work);                          \
        fail(__FILE__, __LINE__, "no " #Type); \
    } catch (const yonder::Type &error) {      \
        CHECK(std::strlen(error.what()) != 0); \
    }

// What `work` says in an exception of that type, or nothing if it throws none.
template <class Exception, class Work>
std::string thrown_by(Work work) try {
    work();
    return {};
} catch (const Exception &error) {
    return error.what();
}

// The exception's message must name the cause.
#define THROWS_SAYING(Type, work, cause) \
    CHECK(thrown_by<Type>([&] { (void)(work); }).find(cause) != std::string::npos)
