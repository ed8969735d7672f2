#include "scons_mlir/runner.h"

#include "scons_mlir/checkpoint.h"
#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/npy.h"
#include "scons_mlir/sparse.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

extern "C" const char sconsMlirSignature[];
/// By entry, the attribute scons_mlir.call of an exported model. Other models lack it.
extern "C" [[gnu::weak]] const char sconsMlirExportedCalls[];

namespace scons_mlir {
namespace {

struct Integers {
  int least, count;
};

/// Small, as they are often indices. The others are for a model that refuses the first.
constexpr Integers randomIntegers[] = {{0, 8}, {1, 7}, {0, 2}, {1, 1}, {0, 1}};

template <typename T> void store(char *place, T value) { std::memcpy(place, &value, sizeof value); }

/// Floats are from -1 to 1. The standard fixes the generator, but not its distributions.
Array randomArray(Type type, int64_t openSize, Integers integers, std::mt19937_64 &generator) {
  std::ranges::replace(type.shape, Type::open, openSize);
  const auto [array, data] = Array::allocate(type);
  const Element &element = *type.element;
  const char kind = element.npy[0];
  const size_t width = kind == 'c' ? element.width / 2 : element.width;
  for (char *place = data, *end = data + type.bytes(); place != end; place += width) {
    const uint64_t bits = generator();
    const uint64_t integer = kind == 'b' ? bits % 2 : integers.least + bits % integers.count;
    const float real = (bits >> 40) * 0x1p-23f - 1;
    if (kind == 'i' || kind == 'u' || kind == 'b')
      std::memcpy(place, &integer, width);
    else if (kind == 'V')
      store(place, __bf16(real));
    else if (width == 2)
      store(place, _Float16(real));
    else if (width == 4)
      store(place, real);
    else
      store(place, double(real));
  }
  return array;
}

/// An input that was left out. Its open sizes are those of the first input, in order.
Array defaultArray(Type type, int64_t value, const Type &declaredFirst, const Type &first) {
  auto size = type.shape.begin();
  for (size_t axis = 0; axis < first.shape.size(); ++axis)
    if (declaredFirst.shape[axis] == Type::open &&
        (size = std::find(size, type.shape.end(), Type::open)) != type.shape.end())
      *size = first.shape[axis];
  const auto [array, data] = Array::allocate(type);
  for (size_t at = 0; at < type.bytes(); at += type.element->width)
    std::memcpy(data + at, &value, type.element->width);
  return array;
}

/// An open batch is as large as that of the first input, or else has one row.
Type withBatch(Type type, const std::vector<Array> &earlier) {
  if (!type.shape.empty() && type.shape[0] == Type::open)
    type.shape[0] = earlier.empty() || earlier[0].type.shape.empty() ? 1 : earlier[0].type.shape[0];
  return type;
}

const Entry &chooseEntry(const Program &program, const std::string &name) {
  if (!name.empty())
    return program.entry(name);
  if (program.entries().size() == 1)
    return program.entries()[0];
  std::string names;
  for (const Entry &entry : program.entries()) {
    if (entry.name == "main" && entry.arguments.empty())
      return entry;
    names += (names.empty() ? "" : ", ") + entry.name;
  }
  fail("the model has several entries. Choose one with --entry: ", names, ".");
}

std::vector<Array> readInputs(const Entry &entry, const RunOptions &options, Integers integers,
                              std::mt19937_64 &random) {
  const std::vector<DeclaredInput> parameters = declaredInputs(entry);
  const Json calls = Json::parse(sconsMlirExportedCalls ? sconsMlirExportedCalls : "{}");
  const Json call = calls.find(entry.name) ? calls[entry.name] : Json::parse("{}");
  const Json *listed = call.find("defaults");
  std::vector<Json> defaults = listed ? listed->items() : std::vector<Json>();
  defaults.resize(parameters.size());
  size_t required = parameters.size();
  while (required && !defaults[required - 1].isNull())
    --required;
  const size_t given = options.inputs.size();
  if (given > parameters.size() || (given < required && !options.random)) {
    std::string types;
    for (size_t position = 0; position < parameters.size(); ++position)
      types += (position ? ", " : "") + std::string(position < required ? "" : "optional ") +
               parameters[position].spelling();
    fail("'", entry.name, "' takes ", parameters.size(), " input(s) (", types, "), and got ", given,
         ". Give one --input for each, or --random.");
  }
  const Json *least = call.find("least_size");
  const int64_t size =
      options.size >= 0 ? options.size : std::max(RunOptions().size, least ? least->integer() : 0);
  std::vector<Array> inputs;
  for (size_t position = 0; position < parameters.size(); ++position) {
    const DeclaredInput &input = parameters[position];
    if (position < given)
      std::ranges::move(input.read(options.inputs[position]), std::back_inserter(inputs));
    else if (!defaults[position].isNull())
      inputs.push_back(defaultArray(input.type, defaults[position].integer(), parameters[0].type,
                                    inputs[0].type));
    else if (!input.encoding.empty())
      std::ranges::move(input.random(size, std::ref(random)), std::back_inserter(inputs));
    else
      inputs.push_back(
          randomArray(call.flag("batched", false) ? withBatch(input.type, inputs) : input.type,
                      size, integers, random));
  }
  return inputs;
}

void loadWeights(Program &program, const RunOptions &options, std::mt19937_64 &random) {
  const std::string folder =
      options.checkpoint.empty() ? Checkpoint::builtFolder() : options.checkpoint;
  // A link that leads nowhere, as in a project that has moved, still promises real weights.
  std::error_code error;
  if (options.random && options.checkpoint.empty() && !fileExists(folder) &&
      !std::filesystem::is_symlink(folder, error))
    return program.loadWeights([&](const std::string &, const Type &type) {
      return randomArray(type, 0, randomIntegers[0], random);
    });
  program.loadWeights(std::bind_front(&Checkpoint::tensor, Checkpoint(folder)));
}

} // namespace

void RunOptions::addTo(CommandLine &line) {
  line.option("--input", inputs, "A .npy, Matrix Market or raw file; one for each input, in order");
  line.option("--output", output, "The folder for 0.npy, 1.npy, ...");
  line.option("--entry", entry, "The function to call, if the model has several");
  line.option("--checkpoint", checkpoint, "The folder of the weights' safetensors");
  line.flag("--random", random, "Fill the inputs that are not given from --seed");
  line.option("--seed", seed, 0, "For --random");
  size = -1; // not given
  line.option("--size", size, 0, "For --random: the open sizes (default: 8, or the model's least)");
  line.flag("--signature", signature, "Print the entries and their types, as JSON");
}

Run::Run(const RunOptions &options) : entry(chooseEntry(program, options.entry)) {
  std::mt19937_64 random(options.seed);
  given = readInputs(entry, options, randomIntegers[0], random);
  if (program.hasWeights())
    loadWeights(program, options, random);
  call = program.prepare(entry, given);
}

void Run::start(const RunOptions &options) {
  std::exception_ptr first;
  for (const Integers &integers : randomIntegers) {
    if (first) {
      std::mt19937_64 random(options.seed);
      given = readInputs(entry, options, integers, random);
      program.forgetState();
      call = program.prepare(entry, given);
    }
    try {
      call.run();
      call.wait();
      if (first)
        std::fprintf(stderr,
                     "note: the random integers are from %d to %d, as others fail a check\n",
                     integers.least, integers.least + integers.count - 1);
      return;
    } catch (const FailedCheck &) {
      if (!options.random || options.inputs.size() == declaredInputs(entry).size())
        throw;
      first = first ? first : std::current_exception();
    }
  }
  concerning("with random inputs (--input gives your own)", [&] { std::rethrow_exception(first); });
}

void Run::operator()() {
  hasAdvanced = entry.hasState();
  try {
    call.run();
  } catch (const FailedCheck &) { // as when a cache is full
    if (!hasAdvanced)
      throw;
    restart();
  }
}

void Run::restart() {
  try {
    call.wait();
  } catch (const FailedCheck &) { // the first run passed, so the repeats caused it
  }
  program.forgetState();
  call = program.prepare(entry, given);
  call.run();
  hasAdvanced = false;
}

std::vector<Array> Run::results() {
  if (hasAdvanced)
    restart();
  call.wait();
  std::vector<Array> results;
  for (size_t position = 0; position < entry.results.size(); ++position)
    results.push_back(call.result(position));
  return results;
}

void printSignature() { std::puts(sconsMlirSignature); }

} // namespace scons_mlir
