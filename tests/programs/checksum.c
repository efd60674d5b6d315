/* Computes, sleeps, locks, forks and writes in a few threads, and prints a sum that depends on all of it. */
#include "common.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t total;

NAMED uint64_t mix(uint64_t value) {
  for (int round = 0; round < 300000; round++) { value = value * 31 + round; __asm__ volatile("" : "+r"(value)); }
  return value;
}

static void *work(void *seed) {
  for (uint64_t step = 0, value = (uintptr_t)seed; step < 100; step++) {
    value = mix(value);
    CHECK(usleep(6000) == 0);
    pthread_mutex_lock(&lock);
    total += mix(value);
    pthread_mutex_unlock(&lock);
    if (step % 25) continue;
    int status;
    pid_t child = fork();
    if (child == 0) _exit(mix(step) % 100);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    value += WEXITSTATUS(status);
  }
  return NULL;
}

int main(void) {
  puts("started");
  fflush(stdout);
  pthread_t other;
  CHECK(pthread_create(&other, NULL, work, (void *)1) == 0);
  work((void *)2);
  pthread_join(other, NULL);
  printf("%lx\n", total);
}
