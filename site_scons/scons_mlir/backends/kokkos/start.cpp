// The one part of the device that is compiled for any CPU, and so can tell if the rest would run.

#include "../host/cpu_features.h"
#include "scons_mlir/device.h"

extern "C" const char sconsMlirCpuFeatures[];

namespace scons_mlir::device {

/// In device.cpp.
void startKokkos();

void start() {
  static const std::string missing = host::missingFeatures(sconsMlirCpuFeatures);
  if (!missing.empty())
    fail("this CPU lacks features that the model was compiled for: ", missing,
         ". Build it on this machine, or compile its C++ source in your own Kokkos project.");
  startKokkos();
}

bool hasForkHandlers() { return true; }

} // namespace scons_mlir::device
