#include "common.h"
long counters[32];
INLINED void await_byte(void) {
  BLOCK(); /* blocks */
}
REAL static void inner(void) {
  await_byte(); /* inlines */
}
REAL void outer(void) {
  inner(); /* calls */
  NO_TAIL_CALL;
}
int main(void) {
  outer();
  return counters[8];
}
