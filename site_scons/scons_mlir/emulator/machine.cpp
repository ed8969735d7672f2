// Compiled as one, since each file alone would spend most of its time on the C++ library's headers.

#include "machine/addresses.cpp"
#include "machine/barriers.cpp"
#include "machine/block.cpp"
#include "machine/faults.cpp"
#include "machine/grid.cpp"
#include "machine/warp.cpp"
#include "machine/watch.cpp"
