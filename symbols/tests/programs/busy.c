#include <stdlib.h>
#include <string.h>
#include <time.h>
#include "common.h"
char text[] = "a line of text;";
REAL void aligned(int size) {
  _Alignas(64) char block[64];
  char array[size];
  KEEP(block);
  KEEP(array);
}
REAL void search(void) {
  KEEP(strcspn(text, text + 13));
}
REAL size_t measure(void) { return strlen(text); }
REAL void tell_time(void) {
  struct timespec now;
  KEEP(clock_gettime(CLOCK_MONOTONIC, &now));
}
REAL void turn(void) {
  aligned(100);
  search();
  KEEP(measure());
  tell_time();
  NO_TAIL_CALL;
}
int main(void) {
  turn();
  ANNOUNCE();
  for (;;) turn();
}
