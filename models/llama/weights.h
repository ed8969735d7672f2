#pragma once

#include "scons_mlir/checkpoint.h"
#include "scons_mlir/error.h"
#include "scons_mlir/program.h"

#include <algorithm>
#include <cstring>

/// As in transformers, tied embeddings share a matrix only if the checkpoint stores just one.
inline void loadWeights(scons_mlir::Program &program, const std::string &folder, bool isTied) {
  using namespace scons_mlir;
  const std::string embedding = "model.embed_tokens.weight", head = "lm_head.weight";
  const Checkpoint checkpoint(folder);
  const auto takes = [&](const std::string &name) {
    return std::ranges::count(program.entry("decode").arguments, name, &Parameter::name) > 0;
  };
  program.loadWeights([&](const std::string &name, const Type &type) {
    if (!isTied || !(name.starts_with(embedding) || name.starts_with(head)))
      return checkpoint.tensor(name, type);
    // The arrays of a quantised matrix have suffixes.
    const std::string other = name.starts_with(head) ? embedding + name.substr(head.size())
                                                     : head + name.substr(embedding.size());
    if (!checkpoint.has(other))
      return checkpoint.tensor(name, type);
    if (!checkpoint.has(name))
      return checkpoint.tensor(other, type);
    const Array weight = checkpoint.tensor(name, type);
    if (!takes(other) &&
        std::memcmp(weight.data, checkpoint.tensor(other, type).data, type.bytes()))
      fail(folder, " has an ", head,
           " of its own, but this executable was built for one that is "
           "tied to the embeddings. Build with checkpoint= for that folder.");
    return weight;
  });
}
