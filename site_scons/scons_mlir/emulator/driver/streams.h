// Streams. Work is done when it is queued, unless the stream is capturing it for a graph.
#pragma once

#include "driver.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <pthread.h>
#include <vector>

namespace emulator {

using Work = std::function<void()>;

struct Capture {
  CUstreamCaptureMode mode;
  pthread_t thread;
  bool isInvalidated;
  std::vector<Work> work;
};

struct Stream {
  /// Whether the legacy default stream waits for it.
  bool isBlocking = true;
  /// How much has been queued, and how much of that the host has waited for.
  u64 queued = 0, awaited = 0;
  std::optional<Capture> capture = {};

  void enqueue(Work work);
  /// It counts as a wait only where a GPU might still be busy.
  void awaitFirst(u64 count);
  /// Refuses the call and spoils the capture, if there is one.
  void forbidInCapture(const char *call);
};

/// Refuses a stream that was never created, is destroyed, or cannot take work now.
const std::shared_ptr<Stream> &checkStream(CUstream stream);

/// For a call that no stream orders, and that a graph would therefore miss.
void forbidDuringCapture(const char *call);

/// The objects of one kind that a program holds. No handle is used twice.
template <typename Handle, typename Object> struct Handles {
  std::map<Handle, Object> live;
  u64 next = 16; // after CU_STREAM_LEGACY and CU_STREAM_PER_THREAD

  Handle add(Object object) {
    return live.emplace(reinterpret_cast<Handle>(next++), std::move(object)).first->first;
  }

  Object &find(Handle handle, CUresult error, const char *kind) {
    const auto found = live.find(handle);
    if (found == live.end())
      refuse(error, "the %s was destroyed, or never created", kind);
    return found->second;
  }
};

} // namespace emulator
