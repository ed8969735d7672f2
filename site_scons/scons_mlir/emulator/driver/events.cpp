// Events. They hold the host's time, which says nothing about a GPU's.

#include "streams.h"

#include <time.h>

using namespace emulator;

namespace {

struct Event {
  bool hasTiming;
  /// Null until it is recorded.
  std::shared_ptr<Stream> stream = {};
  u64 position = 0;
  bool isCaptured = false;
  timespec time = {};
};

using Events = Handles<CUevent, Event>;

Event &findEvent(CUevent event) {
  return immortal<Events>().find(event, CUDA_ERROR_INVALID_HANDLE, "event");
}

const Event &outsideCapture(CUevent handle) {
  const Event &event = findEvent(handle);
  if (event.isCaptured) {
    if (event.stream->capture)
      event.stream->capture->isInvalidated = true;
    refuse(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a stream that captured");
  }
  return event;
}

} // namespace

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return api([&] {
    require(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
            "cuEventCreate was given flags that are unknown or not emulated");
    output(event) = immortal<Events>().add({!(flags & CU_EVENT_DISABLE_TIMING)});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return api([&] {
    findEvent(event);
    immortal<Events>().live.erase(event);
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return api([&] {
    Event &event = findEvent(handle);
    event.stream = checkStream(stream);
    event.isCaptured = event.stream->capture.has_value();
    event.position = event.isCaptured ? 0 : ++event.stream->queued;
    clock_gettime(CLOCK_MONOTONIC, &event.time);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api([&] {
    if (const Event &event = outsideCapture(handle); event.stream)
      event.stream->awaitFirst(event.position);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return api([&] {
    if (checkStream(stream)->capture || findEvent(event).isCaptured || flags)
      refuse(CUDA_ERROR_NOT_SUPPORTED, "a capture that spans streams is not emulated");
  });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent first, CUevent second) {
  return api([&] {
    const Event &start = outsideCapture(first), &end = outsideCapture(second);
    for (const Event *event : {&start, &end})
      if (!event->stream || !event->hasTiming)
        refuse(CUDA_ERROR_INVALID_HANDLE, "an event was not recorded, or has timing disabled");
    for (const Event *event : {&start, &end})
      if (event->position > event->stream->awaited)
        refuse(CUDA_ERROR_NOT_READY, "a GPU may not have reached the event yet: wait for it first");
    output(milliseconds) =
        (end.time.tv_sec - start.time.tv_sec) * 1e3 + (end.time.tv_nsec - start.time.tv_nsec) / 1e6;
  });
}
