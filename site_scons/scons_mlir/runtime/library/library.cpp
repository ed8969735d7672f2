// What the functions of a library's header do. No exception leaves this file.

#include "scons_mlir/checkpoint.h"
#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/program.h"
#include "scons_mlir/turn.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <mutex>

namespace scons_mlir {
namespace {

/// As in library/header.h.jinja.
enum Status { Ok, BadArgument, BadWeights, NoDevice, Failed };

using Slot = void *const *;
using Malloced = std::unique_ptr<void, decltype(&std::free)>;

/// What a handle points to.
struct Model {
  Program program;
  std::mutex inUse;
};

thread_local std::string lastError;

/// `work` keeps the status at the one to return if what it does next fails.
template <typename Work> Status reporting(Work work) noexcept {
  Status status = Failed;
  try {
    Turn turn;
    status = BadArgument;
    work(status, turn);
    return Ok;
  } catch (const std::bad_alloc &) {
    lastError = "out of memory";
    return Failed;
  } catch (const std::exception &error) {
    lastError = error.what();
    return status;
  }
}

template <typename Work> void withProgram(void *model, Turn &turn, Work work) {
  if (!model)
    fail("the model is null. Open it first.");
  auto &[program, inUse] = *static_cast<Model *>(model);
  if (program.isIndependent())
    turn.share();
  const std::lock_guard lock(inUse);
  work(program);
}

template <typename T> T *required(void *pointer) {
  if (!pointer)
    fail("a pointer is null");
  return static_cast<T *>(pointer);
}

/// Beside the shared library, or beside the program that the static one is part of.
std::string builtCheckpoint() {
  Dl_info symbol;
  link_map *file;
  dladdr1(reinterpret_cast<void *>(builtCheckpoint), &symbol, reinterpret_cast<void **>(&file),
          RTLD_DL_LINKMAP);
  const std::string path = file->l_name; // empty for the program itself
  const std::string folder =
      path.empty() ? Checkpoint::builtFolder() : path.substr(0, path.rfind('/') + 1) + "checkpoint";
  if (!fileExists(folder))
    fail("there is no ", folder, ". Give the folder that has the model's weights.");
  return folder;
}

Array readInput(const Parameter &input, Slot &slot) {
  Array array{input.type, *slot++, {}};
  for (int64_t &size : array.type.shape)
    if (size == Type::open && (size = *static_cast<int64_t *>(*slot++)) < 0)
      fail("a size is ", size);
  if (array.type.bytes()) // with an owner, the CPU reads it where it is
    array.owner = {required<const void>(const_cast<void *>(array.data)), [](const void *) {}};
  return array;
}

/// Where the caller wants one result.
struct Output {
  /// The caller's memory, if the model fixes the shape.
  void *data = nullptr;
  /// Otherwise where to put a new block, and the sizes that were open.
  void **block = nullptr;
  std::vector<std::pair<size_t, int64_t *>> sizes = {};
};

Output readOutput(const Type &type, Slot &slot) {
  if (type.isStatic())
    return {type.bytes() ? required<void>(*slot++) : *slot++};
  Output output{.block = required<void *>(*slot++)};
  for (size_t axis = 0; axis < type.shape.size(); ++axis)
    if (type.shape[axis] == Type::open)
      output.sizes.emplace_back(axis, required<int64_t>(*slot++));
  return output;
}

/// All of them, or none.
void deliver(const std::vector<Array> &results, const std::vector<Output> &outputs) {
  std::vector<Malloced> blocks;
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t bytes = std::max<size_t>(results[i].type.bytes(), 1);
    blocks.emplace_back(outputs[i].block ? std::malloc(bytes) : nullptr, std::free);
    if (outputs[i].block && !blocks.back())
      throw std::bad_alloc();
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const auto &[data, block, sizes] = outputs[i];
    void *place = block ? *block = blocks[i].release() : data;
    if (const size_t bytes = results[i].type.bytes())
      std::memcpy(place, results[i].data, bytes);
    for (const auto &[axis, size] : sizes)
      *size = results[i].type.shape[axis];
  }
}

void requireApart(const std::vector<Array> &inputs, size_t updated) {
  const auto start = [&](size_t i) { return reinterpret_cast<uintptr_t>(inputs[i].data); };
  const auto end = [&](size_t i) { return start(i) + inputs[i].type.bytes(); };
  for (size_t i = 0; i < inputs.size(); ++i)
    if (i != updated && std::max(start(i), start(updated)) < std::min(end(i), end(updated)))
      fail("the model writes to input ", updated, ", which overlaps input ", i, ". Pass a copy.");
}

void call(Program &program, const Entry &entry, Slot slot, Status &status) try {
  std::vector<Array> inputs;
  std::vector<Output> outputs, written;
  for (const Parameter &input : entry.inputs()) {
    if (input.isWritten)
      written.push_back({*slot});
    concerning("input " + std::to_string(inputs.size()),
               [&] { inputs.push_back(readInput(input, slot)); });
  }
  for (size_t position = 0; const Parameter &input : entry.inputs())
    if (++position; input.isUpdated)
      requireApart(inputs, position - 1);
  while (outputs.size() + written.size() < entry.results.size())
    concerning("output " + std::to_string(outputs.size()),
               [&] { outputs.push_back(readOutput(entry.results[outputs.size()].type, slot)); });
  outputs.insert(outputs.end(), written.begin(), written.end());

  status = Failed;
  Call call = program.prepare(entry, inputs);
  call.run();
  call.wait();
  std::vector<Array> results;
  while (results.size() < outputs.size())
    results.push_back(call.result(results.size()));
  deliver(results, outputs);
} catch (const ChangedWeights &) {
  status = BadWeights;
  throw;
}

} // namespace

// library/functions.c.jinja calls these.
extern "C" {

const char *sconsMlirLibraryError() { return lastError.c_str(); }

int sconsMlirLibraryUseDriver(const char *path) {
  return reporting([&](Status &, Turn &) {
    const std::string wanted = path ? path : "";
    if (Turn::hasDeviceStarted() && wanted != device::driverPath)
      fail("a driver is in use already. Choose it before opening the first model.");
    device::driverPath = wanted;
  });
}

int sconsMlirLibraryOpen(void **model, const char *checkpoint) {
  return reporting([&](Status &status, Turn &turn) {
    *required<void *>(model) = nullptr;
    auto opened = std::make_unique<Model>();
    Program &program = opened->program;
    status = NoDevice;
    Turn::startDevice();
    if (program.isIndependent())
      turn.share();
    if (program.hasWeights()) {
      status = BadWeights;
      const Checkpoint weights(checkpoint ? checkpoint : builtCheckpoint());
      status = Failed;
      program.loadWeights([&](const std::string &name, const Type &type) {
        status = BadWeights;
        const Array weight = weights.tensor(name, type);
        status = Failed;
        return weight;
      });
    }
    *model = opened.release();
  });
}

void sconsMlirLibraryClose(void *model) {
  reporting([&](Status &, Turn &) {
    const std::unique_ptr<Model> closed(static_cast<Model *>(model));
    if (closed) { // a call on it may still be under way
      closed->inUse.lock();
      closed->inUse.unlock();
    }
  });
}

int sconsMlirLibraryReset(void *model) {
  return reporting([&](Status &status, Turn &turn) {
    withProgram(model, turn, [&](Program &program) {
      status = Failed;
      program.forgetState();
    });
  });
}

/// A slot points to what each parameter of the header's function holds or points to.
int sconsMlirLibraryCall(void *model, const char *entry, Slot slots) {
  return reporting([&](Status &status, Turn &turn) {
    concerning(entry, [&] {
      withProgram(model, turn,
                  [&](Program &program) { call(program, program.entry(entry), slots, status); });
    });
  });
}
}

} // namespace scons_mlir
