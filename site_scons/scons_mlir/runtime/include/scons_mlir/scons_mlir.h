// The runtime's interface, and the standard headers that most programs need. A source that
// includes this before all else gets it precompiled.
#pragma once

#include "scons_mlir/array.h"
#include "scons_mlir/chat.h"
#include "scons_mlir/checkpoint.h"
#include "scons_mlir/command_line.h"
#include "scons_mlir/device.h"
#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/npy.h"
#include "scons_mlir/program.h"
#include "scons_mlir/runner.h"
#include "scons_mlir/sampler.h"
#include "scons_mlir/sparse.h"
#include "scons_mlir/timing.h"
#include "scons_mlir/tokenizer.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <numeric>
#include <optional>
#include <unordered_map>
