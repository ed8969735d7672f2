// Streams, and the graphs that are captured from them.

#include "streams.h"

#include "counts.h"

using namespace emulator;

namespace {

struct Streams : Handles<CUstream, std::shared_ptr<Stream>> {
  Streams() {
    live[CU_STREAM_LEGACY] = std::make_shared<Stream>();
    live[CU_STREAM_PER_THREAD] = std::make_shared<Stream>();
  }
};

using Graphs = Handles<CUgraph, std::vector<Work>>;
using ReadyGraphs = Handles<CUgraphExec, std::vector<Work>>;

bool isLegacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }

const std::shared_ptr<Stream> &findStream(CUstream stream) {
  return immortal<Streams>().find(isLegacy(stream) ? CU_STREAM_LEGACY : stream,
                                  CUDA_ERROR_INVALID_HANDLE, "stream");
}

std::vector<Work> &findGraph(CUgraph graph) {
  return immortal<Graphs>().find(graph, CUDA_ERROR_INVALID_VALUE, "graph");
}

std::vector<Work> &findGraph(CUgraphExec graph) {
  return immortal<ReadyGraphs>().find(graph, CUDA_ERROR_INVALID_VALUE, "executable graph");
}

} // namespace

void Stream::enqueue(Work work) {
  if (capture)
    return capture->work.push_back(std::move(work));
  work();
  ++queued;
}

void Stream::awaitFirst(u64 count) {
  if (count <= awaited)
    return;
  ++counts().waits;
  awaited = count;
}

void Stream::forbidInCapture(const char *call) {
  if (!capture)
    return;
  capture->isInvalidated = true;
  refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed while a stream captures", call);
}

const std::shared_ptr<Stream> &emulator::checkStream(CUstream handle) {
  const std::shared_ptr<Stream> &stream = findStream(handle);
  if (stream->capture && stream->capture->isInvalidated)
    refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoilt the capture");
  if (isLegacy(handle))
    for (const auto &[_, other] : immortal<Streams>().live)
      if (other->capture && other->isBlocking) {
        other->capture->isInvalidated = true;
        refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the default stream would wait for a stream that captures");
      }
  return stream;
}

void emulator::forbidDuringCapture(const char *call) {
  for (const auto &[_, stream] : immortal<Streams>().live)
    if (const auto &capture = stream->capture)
      if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
          (capture->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
           pthread_equal(capture->thread, pthread_self())))
        stream->forbidInCapture(call);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return api([&] {
    require(flags <= CU_STREAM_NON_BLOCKING, "cuStreamCreate was given unknown flags");
    output(stream) = immortal<Streams>().add(std::make_shared<Stream>(flags == CU_STREAM_DEFAULT));
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return api([&] {
    if (isLegacy(stream) || stream == CU_STREAM_PER_THREAD)
      refuse(CUDA_ERROR_INVALID_HANDLE, "a default stream cannot be destroyed");
    findStream(stream);
    immortal<Streams>().live.erase(stream);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&] {
    Stream &stream = *checkStream(handle);
    stream.forbidInCapture("cuStreamSynchronize");
    stream.awaitFirst(stream.queued);
  });
}

CUresult cuCtxSynchronize() {
  return api([] {
    for (const auto &[_, stream] : immortal<Streams>().live) {
      stream->forbidInCapture("cuCtxSynchronize");
      stream->awaitFirst(stream->queued);
    }
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return api([&] {
    require(u32(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED, "there is no such mode of capture");
    if (isLegacy(handle))
      refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot capture");
    Stream &stream = *findStream(handle);
    if (stream.capture)
      refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream captures already");
    stream.capture = Capture{mode, pthread_self(), false, {}};
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return api([&] {
    Stream &stream = *findStream(handle);
    output(graph) = nullptr;
    if (!stream.capture)
      refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream does not capture");
    if (stream.capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(stream.capture->thread, pthread_self()))
      refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began this capture");
    Capture capture = std::move(*stream.capture);
    stream.capture.reset();
    if (capture.isInvalidated)
      refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoilt the capture");
    *graph = immortal<Graphs>().add(std::move(capture.work));
  });
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
  return api([&] {
    if (flags)
      refuse(CUDA_ERROR_NOT_SUPPORTED, "the flags of cuGraphInstantiate are not emulated");
    output(ready) = immortal<ReadyGraphs>().add(findGraph(graph));
  });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream handle) {
  return api([&] {
    const std::vector<Work> &nodes = findGraph(graph);
    Stream &stream = *checkStream(handle);
    stream.forbidInCapture("cuGraphLaunch");
    ++counts().graphLaunches;
    for (const Work &work : nodes)
      if (!contextError())
        stream.enqueue(work);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api([&] {
    findGraph(graph);
    immortal<Graphs>().live.erase(graph);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  return api([&] {
    findGraph(graph);
    immortal<ReadyGraphs>().live.erase(graph);
  });
}
