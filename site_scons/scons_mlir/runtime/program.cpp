#include "scons_mlir/program.h"

#include "faults.h"
#include "replays.h"
#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/memory.h"
#include "weight_file.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <future>
#include <sys/mman.h>

// From the program's object; passes/entries.py describes both.
extern "C" const char sconsMlirSignature[];
extern "C" void sconsMlirCall(int64_t entry, const int64_t *arguments, int64_t *results);

namespace scons_mlir {
namespace {

using Role = Parameter::Role;

/// Whose results the global pools hold.
const Program *lastToRun = nullptr;

std::vector<Parameter> readParameters(const Json &list) {
  std::vector<Parameter> parameters;
  for (const Json &item : list.items()) {
    Type type{&Element::named(item["element"].string()), {}};
    for (const Json &size : item["shape"].items())
      type.shape.push_back(size.integer());
    const Json *weight = item.find("weight"), *state = item.find("state");
    parameters.push_back({type, item["scalar"].boolean(),
                          weight  ? Role::Weight
                          : state ? Role::State
                                  : Role::Input,
                          weight  ? weight->string()
                          : state ? state->string()
                                  : "",
                          item.find("resident") != nullptr, item.find("written") != nullptr,
                          item.find("updated") != nullptr});
  }
  return parameters;
}

std::vector<Entry> readEntries(const Json &list) {
  std::vector<Entry> entries;
  for (const Json &entry : list.items()) {
    const Json *replayable = entry.find("replayable");
    entries.push_back({entry["name"].string(), size_t(entry["arena"].integer()),
                       readParameters(entry["arguments"]), readParameters(entry["results"]),
                       replayable && replayable->boolean()});
    if (const Json *faults = entry.find("faults"))
      for (const Json &message : faults->items())
        entries.back().faults.push_back(message.string());
  }
  return entries;
}

constexpr size_t hugePage = 2 << 20;

/// A virtual machine may have lent its free huge pages to its host, and takes many times as long
/// to get one back as to find small ones. The kernel joins those later.
void populate(char *start, char *end, bool isHurried) {
  using namespace std::chrono_literals;
  constexpr int advice = 23; // MADV_POPULATE_WRITE, of Linux 5.14
  for (int slowInARow = 0; start < end && !(isHurried && slowInARow == 3); start += hugePage) {
    const auto began = std::chrono::steady_clock::now();
    madvise(start, hugePage, advice);
    slowInARow = std::chrono::steady_clock::now() - began > 1ms ? slowInARow + 1 : 0;
  }
  for (const int step : {MADV_NOHUGEPAGE, advice, MADV_HUGEPAGE})
    madvise(start, end - start, step);
}

/// The first `filled` bytes are about to be written in order, which would leave one thread at a
/// time to clear each page. So two threads ask for them now. The kernel may ignore all of this.
void useHugePages(device::Address address, size_t bytes, size_t filled, bool isHurried) {
  char *start = reinterpret_cast<char *>(address);
  madvise(start, bytes, MADV_HUGEPAGE);
  if (const size_t half = filled / 2 / hugePage * hugePage) {
    const auto upper = std::async(std::launch::async | std::launch::deferred, populate,
                                  start + half, start + 2 * half, isHurried);
    populate(start, start + half, isHurried);
  }
}

/// A change may also be why `work` fails, and is then the better explanation.
void whileUnchanged(const std::vector<std::shared_ptr<WeightFile>> &files,
                    const device::Work &work) {
  if (files.empty())
    return work();
  const auto check = [&] { std::ranges::for_each(files, &WeightFile::requireUnchanged); };
  check();
  try {
    const bus_errors::Catching catching;
    work();
  } catch (const std::exception &) {
    check();
    throw;
  }
  check();
}

size_t slotCount(const Parameter &parameter) {
  return 1 + std::ranges::count(parameter.type.shape, Type::open);
}

} // namespace

std::vector<Parameter> Entry::inputs() const {
  std::vector<Parameter> inputs;
  std::ranges::copy_if(arguments, std::back_inserter(inputs),
                       [](const Parameter &parameter) { return parameter.role == Role::Input; });
  return inputs;
}

bool Entry::hasState() const {
  return std::ranges::count(arguments, Role::State, &Parameter::role);
}

Program::Program() : replays(std::make_unique<Replays>()), faults(std::make_unique<Faults>()) {
  const Json signature = Json::parse(sconsMlirSignature);
  allEntries = readEntries(signature["entries"]);
  setups = readEntries(signature["setups"]);
  if (const Json *reentrant = signature.find("reentrant");
      reentrant && reentrant->boolean() && device::isThreadSafe())
    pool = std::make_unique<memory::Pool>(device::allocate, device::release,
                                          memory::Pool::Owner::Runtime);
}

Program::~Program() {
  weights.clear(); // small ones go back to a pool
  if (!pool && lastToRun == this) {
    lastToRun = nullptr;
    memory::endResults();
    device::trim();
  }
  memory::trim();
}

const Entry &Program::entry(const std::string &name) const {
  std::string names;
  for (const Entry &entry : allEntries) {
    if (entry.name == name)
      return entry;
    names += (names.empty() ? "" : ", ") + entry.name;
  }
  fail("the model has no entry '", name, "'. Choose from: ", names, ".");
}

std::vector<Parameter> Program::arguments() const {
  std::vector<Parameter> all;
  for (const std::vector<Entry> *functions : {&allEntries, &setups})
    for (const Entry &function : *functions)
      std::ranges::copy(function.arguments, std::back_inserter(all));
  return all;
}

bool Program::hasWeights() const {
  return std::ranges::count(arguments(), Role::Weight, &Parameter::role) > 0;
}

size_t Program::arenaBytes() const {
  size_t bytes = std::ranges::max(allEntries, {}, &Entry::arenaBytes).arenaBytes;
  for (const Entry &setup : setups)
    bytes = std::max(bytes, setup.arenaBytes);
  return bytes;
}

void Program::explainingMemory(const device::Work &work) const {
  try {
    work();
  } catch (const device::OutOfMemory &error) {
    std::set<std::pair<Role, std::string>> counted;
    size_t weightBytes = 0, stateBytes = 0;
    for (const Parameter &each : arguments())
      if (each.role != Role::Input && counted.emplace(each.role, each.name).second)
        (each.role == Role::Weight ? weightBytes : stateBytes) += each.type.bytes();
    using memory::spell;
    fail(error.what(), ". The model needs ", spell(weightBytes + stateBytes + arenaBytes()),
         " (weights ", spell(weightBytes), ", state ", spell(stateBytes), ", intermediates ",
         spell(arenaBytes()),
         "), and more for inputs and for tensors of open size. Free the "
         "device's memory, or use a smaller model or input.");
  }
}

void Program::readingWeights(const device::Work &work) const {
  std::vector<std::shared_ptr<WeightFile>> files;
  for (const std::weak_ptr<WeightFile> &each : mappedFiles)
    if (auto file = each.lock())
      files.push_back(std::move(file));
  whileUnchanged(files, work);
}

bool Program::isInMappedFile(device::Address address) const {
  return std::ranges::any_of(mappedFiles, [&](const std::weak_ptr<WeightFile> &each) {
    const auto file = each.lock();
    return file && address - device::Address(file->bytes().data()) < file->bytes().size();
  });
}

void Program::loadWeights(const WeightSource &source) {
  device::start();
  const device::Range range("load weights");
  weights.clear();
  mappedFiles.clear();
  finishedSetups.clear();
  for (const Parameter &parameter : arguments())
    if (parameter.role == Role::Weight && !weights.contains(parameter.name))
      setWeight(parameter.name, source(parameter.name, parameter.type));
}

void Program::setWeight(const std::string &name, const Array &array) {
  device::start();
  weights.erase(name); // first, as the device may not hold both
  finishedSetups.clear();
  Buffer placed;
  const std::shared_ptr<WeightFile> file = WeightFile::mappedBy(array.owner);
  const auto place = [&] { explainingMemory([&] { placed = memory::place(array, bool(file)); }); };
  file ? whileUnchanged({file}, place) : place();
  weights[name] = placed;
  const bool isInPlace = file && WeightFile::mappedBy(placed.owner);
  if (isInPlace && !std::ranges::count(mappedFiles, file, &std::weak_ptr<WeightFile>::lock))
    mappedFiles.push_back(file);
}

void Program::forgetState() {
  states.clear();
  hasStateStarted = false;
}

const Buffer &Program::persistent(const Parameter &parameter) {
  if (parameter.role == Role::State && !states.contains(parameter.name))
    explainingMemory([&] { states[parameter.name] = memory::allocate(parameter.type.bytes()); });
  if (parameter.role == Role::Weight && !weights.contains(parameter.name))
    fail("the weight '", parameter.name, "' is not loaded. Call loadWeights first.");
  return (parameter.role == Role::State ? states : weights)[parameter.name];
}

/// Those that an entry needs take only weights of that entry, which may be all that are loaded.
void Program::runSetups() {
  const auto isLoaded = [&](const Parameter &weight) { return weights.contains(weight.name); };
  for (const Entry &setup : setups) {
    if (setup.hasState() || finishedSetups.contains(setup.name) ||
        !std::ranges::all_of(setup.arguments, isLoaded))
      continue;
    runSetup(setup);
    finishedSetups.insert(setup.name);
  }
}

void Program::runSetup(const Entry &setup) {
  std::vector<int64_t> slots{int64_t(arena.address)};
  for (const Parameter &parameter : setup.arguments)
    slots.push_back(persistent(parameter).address);
  const int64_t number = allEntries.size() + (&setup - setups.data());
  readingWeights([&] { sconsMlirCall(number, slots.data(), nullptr); });
}

Call Program::prepare(const Entry &entry, const std::vector<Array> &inputs) {
  if (inputs.size() != entry.inputs().size())
    fail("'", entry.name, "' takes ", entry.inputs().size(), " inputs, not ", inputs.size());
  device::start();
  if (!arena.address) {
    explainingMemory([&] { arena = memory::allocate(arenaBytes()); });
    if (device::readsHostMemory) // not so for state, which is left to fill page by page
      useHugePages(arena.address, arenaBytes(),
                   setups.empty() ? 0 : std::ranges::min(setups, {}, &Entry::arenaBytes).arenaBytes,
                   startsQuickly);
  }
  const memory::UsingPool own(pool.get());
  runSetups();
  if (entry.hasState() && !hasStateStarted) {
    for (const Entry &setup : setups)
      if (setup.hasState())
        runSetup(setup);
    hasStateStarted = true;
  }

  Call call;
  call.program = this;
  call.entry = &this->entry(entry.name);
  call.entryNumber = call.entry - allEntries.data();
  const auto pass = [&](const Buffer &buffer) {
    call.buffers.push_back(buffer);
    call.argumentSlots.push_back(buffer.address);
  };
  pass(arena);
  auto input = inputs.begin();
  for (const Parameter &parameter : entry.arguments) {
    if (parameter.role != Role::Input) {
      pass(persistent(parameter));
      continue;
    }
    const Array &array = *input++;
    if (!parameter.type.accepts(array.type))
      fail("input ", input - inputs.begin(), " of '", entry.name, "' must be ",
           parameter.type.spelling(), ", not ", array.type.spelling());
    call.inputs.push_back(
        {parameter.isScalar, parameter.isWritten, array.type, call.argumentSlots.size(), {}});
    call.argumentSlots.push_back(0);
    call.place(call.inputs.back(), array);
    for (size_t axis = 0; axis < array.type.shape.size(); ++axis)
      if (parameter.type.shape[axis] == Type::open)
        call.argumentSlots.push_back(array.type.shape[axis]);
  }
  for (const Parameter &result : entry.results)
    call.resultSlots.resize(call.resultSlots.size() + slotCount(result));
  if (!call.entry->faults.empty())
    call.resultSlots.push_back(0); // it stays 0 where the host code checks for itself
  return call;
}

void Call::place(Input &input, const Array &array) {
  if (input.isScalar) {
    std::memcpy(&argumentSlots[input.slot], array.data, array.type.bytes());
  } else if (input.buffer.address && !device::readsHostMemory) {
    device::upload(input.buffer.address, array.data, array.type.bytes());
  } else {
    program->explainingMemory([&] { // without an owner it is always copied
      input.buffer = memory::place(input.isWritten ? Array{array.type, array.data, {}} : array);
    });
    argumentSlots[input.slot] = input.buffer.address;
  }
}

void Call::setInput(size_t position, const Array &array) {
  if (position >= inputs.size())
    fail("'", entry->name, "' has no input ", position, ". Positions count from 0.");
  if (!inputs[position].type.accepts(array.type))
    fail("input ", position, " of '", entry->name, "' was prepared as ",
         inputs[position].type.spelling(), ", not ", array.type.spelling(),
         ". Prepare a new call.");
  place(inputs[position], array);
}

void Call::run() {
  const device::Range range(entry->name.c_str());
  const memory::UsingPool own(program->pool.get());
  memory::endResults();
  if (!program->pool)
    lastToRun = program;
  const auto call = [&] { sconsMlirCall(entryNumber, argumentSlots.data(), resultSlots.data()); };
  if (entry->isReplayable && device::mayRecord && device::canReplay())
    program->replays->run(entryNumber, argumentSlots, resultSlots, call);
  else
    program->readingWeights([&] { program->explainingMemory(call); });
  if (!entry->faults.empty() && resultSlots.back())
    program->faults->expect(resultSlots.back(), entry->faults);
}

void Call::wait() const {
  device::synchronize();
  program->faults->report();
}

Array Call::result(size_t position) const {
  const Parameter &result = entry->results.at(position);
  const int64_t *slots = resultSlots.data();
  for (size_t earlier = 0; earlier < position; ++earlier)
    slots += slotCount(entry->results[earlier]);
  Type type = result.type;
  const int64_t *openSize = slots + 1;
  for (int64_t &size : type.shape)
    if (size == Type::open)
      size = *openSize++;
  size_t written = entry->results.size(); // callers copy these over their inputs
  for (auto input = inputs.rbegin(); input != inputs.rend(); ++input)
    if (input->isWritten && --written == position && !input->type.accepts(type))
      fail("the new value of an input of ", input->type.spelling(), " is ", type.spelling());
  const auto [array, data] = Array::allocate(type);
  if (result.isScalar) {
    std::memcpy(data, slots, type.bytes());
    device::synchronize();
  } else if (program->isInMappedFile(*slots)) { // an entry may return a weight
    program->readingWeights([&] { device::download(data, *slots, type.bytes()); });
  } else {
    device::download(data, *slots, type.bytes());
  }
  program->faults->report();
  return array;
}

} // namespace scons_mlir
