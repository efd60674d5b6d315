#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include "common.h"
REAL void handler(int number) { BLOCK(); }
REAL void interrupted(void) {
  signal(SIGUSR1, handler);
  KEEP(raise(SIGUSR1));
}
REAL void *worker(void *unused) {
  BLOCK();
  return 0;
}
REAL void join(void) {
  pthread_t thread;
  pthread_create(&thread, 0, worker, 0);
  KEEP(pthread_join(thread, 0));
}
REAL void recurse(int depth) {
  if (depth) recurse(depth - 1); else BLOCK();
  NO_TAIL_CALL;
}
REAL void generated(void) {
  /* push %rax; call *%rdi */
  void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\x50\xff\xd7", 3);
  ((void (*)(void *))code)(worker);
}
int main(int count, char **arguments) {
  if (!strcmp(arguments[1], "signal")) interrupted();
  if (!strcmp(arguments[1], "join")) join();
  if (!strcmp(arguments[1], "recurse")) recurse(10000);
  if (!strcmp(arguments[1], "generated")) generated();
  return 0;
}
