// Preloaded into a tool, it stops the tool just before main, and forks it for each run. Loading
// and initialising LLVM takes ten times as long as that.
//
// Standard input is a socket. A request is one message: the count of arguments, then those and the
// environment, each ending in a zero, with the three standard streams and the working folder as
// descriptors. The answer is the status that waitpid gives.

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

using Main = int (*)(int, char **, char **);

constexpr int streams = 3;
constexpr size_t longestRequest = 1 << 16;

Main toolsMain;
char request[longestRequest];
char *words[longestRequest + 2];

int run(char *end, const int *descriptors) {
  if (fchdir(descriptors[streams]))
    return 127;
  for (int n = 0; n <= streams; ++n) {
    if (n < streams)
      dup2(descriptors[n], n);
    close(descriptors[n]);
  }
  const int count = atoi(request);
  char **next = words;
  for (char *word = strchr(request, 0) + 1; word < end; word = strchr(word, 0) + 1) {
    *next++ = word;
    next += next == words + count;
  }
  environ = words + count + 1;
  return toolsMain(count, words, environ);
}

int serve(int, char **, char **) {
  for (int status = 0; send(0, &status, sizeof status, MSG_NOSIGNAL) > 0;) {
    alignas(cmsghdr) char control[CMSG_SPACE((streams + 1) * sizeof(int))];
    iovec part{request, sizeof request};
    msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
    const ssize_t length = recvmsg(0, &message, 0);
    if (length <= 0 || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
      break;
    const int *descriptors = reinterpret_cast<int *>(CMSG_DATA(CMSG_FIRSTHDR(&message)));
    const pid_t child = fork();
    if (child < 0)
      break;
    if (!child)
      return run(request + length, descriptors);
    for (int n = 0; n <= streams; ++n)
      close(descriptors[n]);
    while (waitpid(child, &status, 0) < 0)
      if (errno != EINTR)
        _exit(1);
  }
  _exit(0);
}

} // namespace

extern "C" int __libc_start_main(Main main, int count, char **arguments, void *init, void *fini,
                                 void *loaderFini, void *stackEnd) {
  toolsMain = main;
  const auto start = reinterpret_cast<decltype(&__libc_start_main)>(dlsym(RTLD_NEXT, __func__));
  return start(serve, count, arguments, init, fini, loaderFini, stackEnd);
}
