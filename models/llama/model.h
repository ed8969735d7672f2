// The model's entries, and which tokens its KV cache holds.
#pragma once

#include "scons_mlir/json.h"
#include "weights.h"

#include <optional>
#include <utility>

/// JSON from llama_chat.py.
extern "C" const char llamaSettings[];

/// What the executable was built for.
struct Settings {
  const scons_mlir::Json built = scons_mlir::Json::parse(llamaSettings);
  const size_t context = built["context"].integer();
  const bool isTied = built["is_tied"].boolean();
  /// In a longer sequence, RoPE turns every token by other angles.
  const size_t ropeSwitch = built.find("rope_switch") ? built["rope_switch"].integer() : context;
};

/// Each step predicts the token that comes next. Its results stay on the device until asked for.
class Model {
public:
  Model(const std::string &folder, const Settings &settings)
      : capacity(padded(settings.context)), ropeSwitch(settings.ropeSwitch) {
    program.startsQuickly = true;
    loadWeights(program, folder, settings.isTied);
    if (std::ranges::count(program.entries(), "extend", &scons_mlir::Entry::name))
      chunk = program.entry("extend").arguments[0].type.count() - 2;
  }

  size_t vocabulary() const { return program.entry("decode").results[1].type.count(); }
  /// The tokens in the cache.
  size_t length() const { return cached.size(); }
  void keepFirst(size_t count) { cached.resize(count); }

  /// Makes `ids` the whole sequence. Returns how many of them the cache lacked.
  size_t prefill(const std::vector<int32_t> &ids) {
    size_t kept = std::ranges::mismatch(ids, cached).in1 - ids.begin();
    kept = std::min(kept, ids.size() - 1); // the last one gives the logits
    if ((ids.size() > ropeSwitch) != (cached.size() > ropeSwitch))
      kept = 0;
    cached = ids;
    takeFrom(kept);
    return ids.size() - kept;
  }

  void decode(int32_t token) {
    const int32_t position = cached.size();
    cached.push_back(token);
    if (size_t(position) == ropeSwitch)
      takeFrom(0);
    else
      run("decode", {token, position});
  }

  /// Negative if a logit is not finite.
  int32_t likeliest() const { return *static_cast<const int32_t *>(last->result(0).data); }
  scons_mlir::Array logits() const { return last->result(1); }

private:
  /// So few tokens take `prefill` no longer than a padded chunk takes `extend`.
  static constexpr size_t shortPrompt = 48;

  static size_t padded(size_t tokens) { return (tokens + 15) / 16 * 16; }

  static scons_mlir::Array arrayOf(const std::vector<int32_t> &numbers) {
    return {{&scons_mlir::Element::named("i32"), {int64_t(numbers.size())}}, numbers.data(), {}};
  }

  /// The odd tokens go first, so that later ones overwrite their padding.
  void takeFrom(size_t position) {
    size_t count = cached.size() - position;
    if (!chunk || count <= shortPrompt)
      return takePiece(position, count, false);
    count = (count - 1) % chunk + 1;
    for (; position < cached.size(); position += std::exchange(count, chunk))
      takePiece(position, count, count > shortPrompt);
    lastShape = {};
    last = program.prepare(program.entry("predict"), {});
    last->run();
  }

  /// Where its padding would leave the cache, a piece is filled up with the tokens before it.
  void takePiece(size_t position, size_t count, bool asChunk) {
    const size_t start = std::min(position, capacity - (asChunk ? chunk : padded(count)));
    std::vector<int32_t> step(cached.begin() + start, cached.begin() + position + count);
    if (!asChunk || lastShape.first != "extend") // which keeps the length, and has its own position
      seek(start);
    if (!asChunk)
      return run("prefill", step);
    const int32_t lastIndex = step.size() - 1;
    step.resize(chunk, cached[position + count - 1]);
    step.insert(step.end(), {int32_t(start), lastIndex});
    run("extend", step);
  }

  void seek(size_t position) {
    const std::vector<int32_t> place{int32_t(position), int32_t(cached.size())};
    if (seeking)
      seeking->setInput(0, arrayOf(place));
    else
      seeking = program.prepare(program.entry("seek"), {arrayOf(place)});
    seeking->run();
  }

  void run(const std::string &entry, const std::vector<int32_t> &input) {
    if (const std::pair shape(entry, input.size()); shape == lastShape) {
      last->setInput(0, arrayOf(input)); // a GPU would be idle while `prepare` finds every weight
    } else {
      last.reset(); // frees its input, so that the next has the same address and can be replayed
      last = program.prepare(program.entry(entry), {arrayOf(input)});
      lastShape = shape;
    }
    last->run();
  }

  const size_t capacity, ropeSwitch;
  /// The tokens that `extend` takes, if there is such an entry.
  size_t chunk = 0;
  std::vector<int32_t> cached;
  scons_mlir::Program program;
  std::optional<scons_mlir::Call> seeking, last;
  /// The entry of `last`, and the length of its input.
  std::pair<std::string, size_t> lastShape;
};
