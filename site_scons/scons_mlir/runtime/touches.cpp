#include "touches.h"

#include <string>
#include <sys/inotify.h>
#include <unistd.h>

namespace scons_mlir {

Touches::Touches(int file) : events(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)), reader(getpid()) {
  // The kernel merges equal events in a row. Opens keep one writer's close from another's.
  inotify_add_watch(events, ("/proc/self/fd/" + std::to_string(file)).c_str(),
                    IN_ATTRIB | IN_MODIFY | IN_OPEN | IN_CLOSE_WRITE);
}

Touches::~Touches() {
  if (events >= 0)
    close(events);
}

bool Touches::wereAll() {
  bool wasTouched = false;
  uint32_t previous = 0;
  for (inotify_event event; getpid() == reader && read(events, &event, sizeof event) > 0;
       previous = event.mask) {
    // `touch` opens for writing too. A write through a mapping shows only as such an open.
    const bool endsTouch = event.mask == IN_CLOSE_WRITE && previous == IN_ATTRIB;
    if (event.mask != IN_ATTRIB && event.mask != IN_OPEN && !endsTouch)
      return false;
    wasTouched |= event.mask == IN_ATTRIB;
  }
  return wasTouched;
}

} // namespace scons_mlir
