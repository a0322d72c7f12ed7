# Builds the examples against an installed library:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   yonder up -- build/hello-c
cmake_minimum_required(VERSION 3.16)
project(yonder_examples C CXX)
find_package(yonder REQUIRED)
find_package(Threads REQUIRED)

foreach(name hello calls messages lock barrier echo migrate store log matrix)
  foreach(language c cpp)
    add_executable(${name}-${language} ${name}.${language})
    target_link_libraries(${name}-${language} PRIVATE yonder::yonder Threads::Threads)
  endforeach()
endforeach()
