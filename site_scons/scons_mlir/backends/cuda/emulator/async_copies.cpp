// cp.async. PTX leaves the destination undefined until the thread has waited for the copy's group,
// so it holds poison until then.

#include "launch.h"

#include <algorithm>
#include <string.h>
#include <vector>

using namespace emulator;

namespace {

struct Copy {
  char *to;
  char bytes[16];
  u32 size, group;
};

struct Queue {
  std::vector<Copy> copies;
  u32 committedGroups;
};

/// One for each thread of this core's block, from the first copy on.
[[gnu::tls_model("initial-exec")]] __thread Queue *queues;

Queue &ownQueue() {
  if (!queues)
    queues = new Queue[mostThreads]();
  return queues[currentThread->warp->number * warpSize + currentThread->lane];
}

} // namespace

void emulator::startCopy(char *to, const char *from, u32 size, u32 sourceSize) {
  if (sourceSize > size)
    faultInstruction("cp.async is to read more bytes than it copies");
  // The source of a copy that reads nothing is often past the end of its buffer.
  for (const u64 address : {u64(to), sourceSize ? u64(from) : 0})
    if (address % size)
      faultMisaligned(address, size);
  Queue &queue = ownQueue();
  Copy &copy = queue.copies.emplace_back(Copy{to, {}, size, queue.committedGroups});
  if (sourceSize)
    memcpy(copy.bytes, from, sourceSize);
  memset(to, poison, size);
}

void emulator::commitCopies() { ++ownQueue().committedGroups; }

void emulator::awaitCopies(u32 groupsLeft) {
  Queue &queue = ownQueue();
  auto copy = queue.copies.begin();
  for (; copy != queue.copies.end() && queue.committedGroups - copy->group > groupsLeft; ++copy)
    memcpy(copy->to, copy->bytes, copy->size);
  queue.copies.erase(queue.copies.begin(), copy);
}

void emulator::dropCopies(u32 threadCount) {
  for (u32 thread = 0; queues && thread < threadCount; ++thread)
    queues[thread].copies.clear();
}
