/* All of the time is in a function that two others stand above. */
#include "common.h"

static volatile int rounds;

NAMED void free_slots(void) { COMPUTE(0.01); }

NAMED void compact(void) {
  free_slots();
  rounds++;
}

int main(void) {
  UNTIL_STOPPED compact();
}
