// Compiled as one, since each file alone would spend most of its time on the C++ library's headers.

#include "driver/context.cpp"
#include "driver/copies.cpp"
#include "driver/counts.cpp"
#include "driver/errors.cpp"
#include "driver/events.cpp"
#include "driver/fatbin.cpp"
#include "driver/launch.cpp"
#include "driver/memory.cpp"
#include "driver/modules.cpp"
#include "driver/settings.cpp"
#include "driver/streams.cpp"
