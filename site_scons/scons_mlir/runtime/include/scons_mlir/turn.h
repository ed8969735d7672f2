#pragma once

namespace scons_mlir {

/// Lets one thread at a time use the runtime, whose pools and queue all models share. A fork waits
/// for the turn to end, so that the child finds no lock held and no call half done.
class Turn {
public:
  /// Throws an Error in a child that cannot use its parent's device.
  Turn();
  Turn(const Turn &) = delete;
  ~Turn();

  /// During a turn, in place of `device::start`.
  static void startDevice();
  static bool hasDeviceStarted();
};

} // namespace scons_mlir
