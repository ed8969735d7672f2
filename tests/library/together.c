// One model's call stops at its input, whose page is locked, until a call on another has ended.
#define _DEFAULT_SOURCE

#include "net.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
static float *locked;
static sem_t stopped, resumed;

static void pause_call(int signal) {
  (void)signal;
  sem_post(&stopped);
  sem_wait(&resumed);
}

static void forward(net_model *model, const float *input, float scale) {
  float *y;
  int64_t rows;
  if (net_forward(model, input, 2, scale, &y, &rows) != NET_OK)
    _exit(1);
  for (int i = 0; i < rows * 3; ++i)
    printf("%.9g ", y[i]);
  puts("");
  net_free(y);
}

static void *slow_call(void *model) {
  forward(model, locked, 3);
  return NULL;
}

int main(int argc, char **argv) {
  alarm(100); // ends a deadlock
  net_model *first, *second;
  if (argc != 2 || net_open(&first, argv[1]))
    return 2;
  locked = mmap(NULL, sizeof x, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(locked, x, sizeof x);
  mprotect(locked, sizeof x, PROT_NONE);
  sem_init(&stopped, 0, 0);
  sem_init(&resumed, 0, 0);
  signal(SIGSEGV, pause_call);

  pthread_t thread;
  pthread_create(&thread, NULL, slow_call, first);
  sem_wait(&stopped);
  if (net_open(&second, argv[1]))
    return 3;
  forward(second, x, 2);
  net_close(second); // a pool that both used would now unmap the first call's result
  mprotect(locked, sizeof x, PROT_READ);
  sem_post(&resumed);
  pthread_join(thread, NULL);
  net_close(first);
  return 0;
}
