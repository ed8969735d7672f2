#pragma once

#include "scons_mlir/json.h"

/// Whether weights belong to this program, beyond their names and types. Each function throws an
/// Error if they do not. frontends/identity.py writes what they go by.
namespace scons_mlir::identity {

/// `metadata` is that of a safetensors file. An export names the program that it was made with.
void requireSameExport(const Json &metadata);

/// What the build took from the checkpoint's config.json, if this folder has one.
void requireSameSettings(const std::string &folder);

/// For a program in a build's folder, or a build's own link: the model may have changed since the
/// program was built, and these files with it.
void requireNotSuperseded(const std::string &folder, const std::vector<std::string> &files);

} // namespace scons_mlir::identity
