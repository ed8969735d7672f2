#include "scons_mlir/device.h"

#include "driver.h"

#include <cstring>
#include <memory>

namespace scons_mlir::device {

using cuda::driver;

namespace {

/// Pinned memory, which the GPU reads without the host's help. While one half of it is on its way,
/// the host fills the other.
class Staging {
public:
  Staging() { pin(halves, sizeof halves); }

  void send(Address to, const char *from, size_t bytes) {
    for (size_t count; bytes; to += count, from += count, bytes -= count) {
      if (used == halfBytes) {
        sent[half].record();
        sent[half ^= 1].wait();
        used = 0;
      }
      count = std::min(bytes, halfBytes - used);
      upload(to, std::memcpy(halves[half] + used, from, count), count);
      used += count;
    }
  }

private:
  static constexpr size_t halfBytes = 4 << 20;
  alignas(4096) char halves[2][halfBytes];
  cuda::Event sent[2];
  size_t half = 0, used = 0;
};

} // namespace

const bool readsHostMemory = false;

Address allocate(size_t bytes) {
  const cuda::Driver &cuda = driver();
  CUdeviceptr address;
  cuda.checkAllocation(cuda.cuMemAlloc(&address, bytes), bytes);
  cuda.check(cuda.cuMemsetD8Async(address, 0, bytes, cuda.stream), "clearing memory");
  return address;
}

void release(Address address, size_t) noexcept {
  // An error here is one that an earlier call has reported, or that the next will.
  driver().cuStreamSynchronize(driver().stream);
  driver().cuMemFree(address);
}

void upload(Address to, const void *from, size_t bytes) {
  // From pageable memory, the driver has taken its own copy by the time this returns.
  const cuda::Driver &cuda = driver();
  if (bytes)
    cuda.check(cuda.cuMemcpyHtoDAsync(to, from, bytes, cuda.stream), "copying to the GPU");
}

void uploadWhileReading(Address to, const void *from, size_t bytes) {
  static Staging &staging = *new Staging; // the driver may be gone before a destructor runs
  staging.send(to, static_cast<const char *>(from), bytes);
}

void pin(void *memory, size_t bytes) {
  driver().cuMemHostRegister(memory, bytes, 0); // if it fails, copies wait and are still right
}

void downloadLater(void *to, Address from, size_t bytes) {
  const cuda::Driver &cuda = driver();
  if (bytes)
    cuda.check(cuda.cuMemcpyDtoHAsync(to, from, bytes, cuda.stream), "copying from the GPU");
}

void download(void *to, Address from, size_t bytes) {
  downloadLater(to, from, bytes);
  synchronize();
}

bool canReplay() { return !cuda::timedLaunches; }

Work record(const Work &work) {
  const cuda::Driver &cuda = driver();
  // The global mode would forbid other threads, such as PyTorch's, to allocate meanwhile.
  cuda.check(cuda.cuStreamBeginCapture(cuda.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
             "recording a graph");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) { // the stream is of no use until its capture has ended
    failure = std::current_exception();
  }
  CUgraph captured = nullptr;
  const CUresult status = cuda.cuStreamEndCapture(cuda.stream, &captured);
  const std::unique_ptr<CUgraph_st, decltype(cuda.cuGraphDestroy)> graph(captured,
                                                                         cuda.cuGraphDestroy);
  if (failure)
    std::rethrow_exception(failure);
  cuda.check(status, "recording a graph");

  CUgraphExec ready;
  cuda.check(cuda.cuGraphInstantiate(&ready, graph.get(), 0), "preparing a graph");
  const auto destroy = [](CUgraphExec each) { driver().cuGraphExecDestroy(each); };
  return [owned = std::shared_ptr<CUgraphExec_st>(ready, destroy)] {
    driver().check(driver().cuGraphLaunch(owned.get(), driver().stream), "launching a graph");
  };
}

} // namespace scons_mlir::device
