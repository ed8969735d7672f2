#pragma once

#include "scons_mlir/array.h"
#include "scons_mlir/device.h"

#include <functional>
#include <map>
#include <set>

namespace scons_mlir {

struct Parameter {
  enum class Role { Input, Weight, State };

  Type type;
  /// Passed by value, not as a 0-d tensor.
  bool isScalar;
  Role role;
  /// Of a weight or of state.
  std::string name;
  /// An input that `weights=` names: a caller of the C interface leaves it unchanged.
  bool isResident;
  /// An input that the entry writes. Its final value follows the entry's own results.
  bool isWritten;
  /// Such an input that is a tensor. The model was traced as if it overlapped no other.
  bool isUpdated;
};

/// A public function of the model.
struct Entry {
  std::string name;
  size_t arenaBytes;
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;
  /// Its host code only queues kernels, and the same ones whenever its slots are the same.
  bool isReplayable;
  /// What its kernels may report, by number.
  std::vector<std::string> faults;

  /// The arguments that a caller passes.
  std::vector<Parameter> inputs() const;
  bool hasState() const;
};

/// Memory on the device, or on the host where kernels can read that.
struct Buffer {
  device::Address address;
  std::shared_ptr<const void> owner;
};

namespace memory {
class Pool;
}
class Faults;
class Program;
class Replays;
class WeightFile;

/// An entry with its arguments on the device. It can run any number of times.
class Call {
public:
  /// Replaces an input by another of the same shape, for later runs. It does not wait.
  void setInput(size_t position, const Array &array);
  /// Queues the work. It does not wait. Throws if a file of weights has been overwritten.
  void run();
  /// Throws if a kernel of any run since the last wait met a bad index, divisor or assert.
  void wait() const;
  /// Waits likewise, and fetches a result of the last run. Running any other call ends its life.
  Array result(size_t position) const;

private:
  friend class Program;

  struct Input {
    bool isScalar, isWritten;
    Type type;
    size_t slot;
    Buffer buffer;
  };

  void place(Input &input, const Array &array);

  Program *program;
  const Entry *entry;
  int64_t entryNumber;
  std::vector<Buffer> buffers;
  std::vector<Input> inputs;
  std::vector<int64_t> argumentSlots;
  std::vector<int64_t> resultSlots;
};

/// The model that this executable was linked with. One thread at a time may use it.
class Program {
public:
  using WeightSource = std::function<Array(const std::string &name, const Type &)>;

  Program();
  Program(const Program &) = delete; // its calls point to it
  ~Program();

  const std::vector<Entry> &entries() const { return allEntries; }
  const Entry &entry(const std::string &name) const;
  bool hasWeights() const;
  /// Whether it may run while other threads run other programs.
  bool isIndependent() const { return bool(pool); }

  /// Puts every weight on the device, once.
  void loadWeights(const WeightSource &source);
  /// Puts one weight on the device, in place of any other of that name.
  void setWeight(const std::string &name, const Array &array);
  /// Calls that are prepared from now on find the state at its starting values again.
  void forgetState();
  /// Checks the inputs and puts them on the device. State lasts across calls.
  Call prepare(const Entry &entry, const std::vector<Array> &inputs);

  /// For a short run on the CPU: takes small pages, a few percent slower to read, where huge ones
  /// are slow to come by. Set it before the first `prepare`.
  bool startsQuickly = false;

private:
  friend class Call;

  /// Those of all entries and setups.
  std::vector<Parameter> arguments() const;
  size_t arenaBytes() const;
  /// Does `work`. If the device runs out of memory, the error says how much the model needs.
  void explainingMemory(const device::Work &work) const;
  /// Does `work`, and throws if a file that kernels read in place has changed by its end.
  void readingWeights(const device::Work &work) const;
  bool isInMappedFile(device::Address address) const;
  const Buffer &persistent(const Parameter &parameter);
  void runSetups();
  void runSetup(const Entry &setup);

  std::vector<Entry> allEntries;
  /// Work that depends only on weights. What it makes stays at the start of the arena, or is the
  /// starting value of state, which is otherwise zeros.
  std::vector<Entry> setups;
  std::set<std::string> finishedSetups;
  Buffer arena{};
  /// For tensors of open size. Null if it uses the global pools.
  std::unique_ptr<memory::Pool> pool;
  std::map<std::string, Buffer> weights;
  std::vector<std::weak_ptr<WeightFile>> mappedFiles;
  std::map<std::string, Buffer> states;
  bool hasStateStarted = false;
  std::unique_ptr<Replays> replays;
  std::unique_ptr<Faults> faults;
};

} // namespace scons_mlir
