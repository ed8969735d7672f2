#pragma once

namespace scons_mlir {

/// Lets one thread at a time use the runtime, whose pools and queue models may share. A fork waits
/// for the turn to end, so that the child finds no lock held and no call half done.
class Turn {
public:
  /// Throws an Error in a child that cannot use its parent's device.
  Turn();
  Turn(const Turn &) = delete;
  ~Turn();

  /// Lets other threads take turns during the rest of this one. A fork still waits for it.
  void share();

  /// During a turn, in place of `device::start`.
  static void startDevice();
  static bool hasDeviceStarted();

private:
  bool isShared = false;
};

} // namespace scons_mlir
