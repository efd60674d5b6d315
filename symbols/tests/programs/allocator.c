/* Stands for an allocator that is linked into the program. */
#include "common.h"
REAL static void refill_arena(void) { BLOCK(); }
REAL void *je_malloc(long size) {
  refill_arena();
  return 0;
}
int main(void) { return je_malloc(1) != 0; }
