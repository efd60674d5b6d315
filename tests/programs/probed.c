/* Calls functions a known number of times. The first argument says from where. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

volatile long total;
double ratio = 0.25;

KEPT long tick(long step) { return total += step; }
KEPT double halve(double x, int tag) { total += tag; return x / 2; }
KEPT void nap(void) { total += usleep(2000); }
static inline __attribute__((always_inline)) void folded(void) { total ^= total << 3; }

KEPT void *ticks(void *unused) {
  for (volatile int i = 0; i < 1000; i++) tick(1);
  return unused;
}

KEPT unsigned long mix(unsigned long x) { return (x ^ x >> 31) * 0x9e3779b97f4a7c15UL + (x >> 5) * x; }

__attribute__((constructor)) static void early(void) { tick(0); }

static int exists(const char *name) { return !access(name, F_OK); }

static void until_told(void) {
  while (!exists("stop")) ticks(0), nap();
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "family")) {
    pthread_t thread;
    pthread_create(&thread, 0, ticks, 0);
    pthread_join(thread, 0);
    for (int i = 0; i < 20; i++)
      if (!fork()) ticks(0), _exit(0);
    while (wait(0) > 0) {}
    for (int i = 0; i < 10; i++) nap();
  } else if (!strcmp(mode, "load")) {
    for (int round = 0; round < 2; round++) {
      void *library = dlopen("./liblate.so", RTLD_NOW);
      long (*late)(long) = (long (*)(long))dlsym(library, "late");
      for (int i = 0; i < 500; i++) total += late(i);
      dlclose(library);
    }
  } else if (!strcmp(mode, "values")) {
    for (int i = 1; i <= 3; i++) halve(i, -i), folded();
    usleep(300000);
  } else if (!strcmp(mode, "serve")) {
    fclose(fopen("ready", "w"));
    while (!exists("fork")) ticks(0), nap();
    pid_t child = fork();
    if (child) printf("%d\n", child), fflush(stdout);
    until_told();
    wait(0);
  } else if (!strcmp(mode, "hot")) {
    unsigned long x = 1;
    fclose(fopen("ready", "w"));
    while (!exists("stop"))
      for (int i = 0; i < 5000000; i++) x = mix(x + i);
    total = x;
  } else {
    ticks(0);
  }
  return 0;
}
