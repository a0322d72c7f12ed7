# Builds the tests and examples against an installed library, as a user's project would.
cmake_minimum_required(VERSION 3.16)
project(yonder_tests C CXX)
find_package(yonder 0.0 REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
# Warnings in the library's headers count too.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-g1 -Wall -Wextra -Wpedantic -Werror)

# A child of fork can find a lock of the sanitizer's allocator taken, so this one goes without.
add_executable(process-tests harness.c process.c)
target_link_libraries(process-tests PRIVATE yonder::static Threads::Threads)

add_compile_options(-fsanitize=address)
add_link_options(-fsanitize=address)
add_executable(c-tests harness.c cases.c durable.c handles.c log.c migration.c records.c
               regions.c segments.c services.c spaces.c store.c sync.c)
add_executable(cpp-tests harness.c api.cpp containers.cpp migratable.cpp)
target_link_libraries(c-tests PRIVATE yonder::yonder Threads::Threads)
target_link_libraries(cpp-tests PRIVATE yonder::yonder Threads::Threads)
add_subdirectory(../examples examples)
