# Run `scons` here first. Then: cmake -B build/cmake -DCMAKE_BUILD_TYPE=Release -DKokkos_ROOT=...
cmake_minimum_required(VERSION 3.16)
project(timestep CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Kokkos REQUIRED)

add_executable(timestep main.cpp build/force/kokkos/force.cpp)
target_include_directories(timestep PRIVATE build/force/kokkos)
target_link_libraries(timestep PRIVATE Kokkos::kokkos)
