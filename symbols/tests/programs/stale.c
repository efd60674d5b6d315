/* The array is never written, so it holds the return addresses of earlier, deeper calls of the same function. */
#include "common.h"
REAL void leaf(int blocks) {
  if (blocks) BLOCK();
}
REAL void with_array(int size, int blocks) {
  char array[size];
  KEEP(array);
  leaf(blocks);
  KEEP(array);
}
void (*volatile pointer)(int, int) = with_array;
REAL void decoy(int depth, int by_pointer) {
  if (depth) decoy(depth - 1, by_pointer);
  else if (by_pointer) pointer(16, 0);
  else with_array(16, 0);
  NO_TAIL_CALL;
}
REAL void by_tail_call(int size) { with_array(size, 1); }
REAL void caller(char how) {
  if (how != 'p') decoy(20, how != 'd');
  if (how == 'd') with_array(2000, 1);
  if (how == 't') by_tail_call(2000);
  if (how == 'p' || how == 'a') pointer(2000, 1);
  NO_TAIL_CALL;
}
int main(int count, char **arguments) {
  KEEP(read(0, &count, 0)); /* binds read now, as the loader would wipe the stack */
  KEEP(write(1, "", 0));
  caller(arguments[1][0]);
  return 0;
}
