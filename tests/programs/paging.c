/* Touches fresh pages over and over. */
#include "common.h"
#include <sys/mman.h>

enum { BYTES = 16 << 20, PAGE = 4096 };

NAMED void fill_canvas(volatile char *canvas) {
  for (int at = 0; at < BYTES; at += PAGE) canvas[at] = 1;
}

int main(void) {
  UNTIL_STOPPED {
    char *canvas = mmap(0, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(canvas, BYTES, MADV_NOHUGEPAGE);
    fill_canvas(canvas);
    munmap(canvas, BYTES);
  }
}
