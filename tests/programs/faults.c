/* In each of so many rounds a child touches 300 fresh pages, three quarters of them in one function, and sleeps. */
#include "common.h"
#include <sys/mman.h>

enum { PAGE = 4096 };

static volatile char *fresh(int pages) {
  char *memory = mmap(0, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
  return memory;
}

NAMED void touch_many(volatile char *memory) {
  for (int at = 0; at < 225; at++) memory[at * PAGE] = 1;
}

NAMED void touch_few(volatile char *memory) {
  for (int at = 0; at < 75; at++) memory[at * PAGE] = 2;
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  announce("started");
  while (told("hold")) usleep(1000);
  if (fork()) return wait(0) < 0;
  for (int round = 0; round < atoi(argv[1]); round++) {
    volatile char *memory = fresh(300);
    touch_many(memory);
    touch_few(memory + 225 * PAGE);
    munmap((void *)memory, 300 * PAGE);
    COMPUTE(0.008);
    usleep(100);
  }
}
