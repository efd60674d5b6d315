/* Does little but allocate and free. */
#include "common.h"

enum { NODES = 256 };

NAMED void replace_nodes(void *volatile *nodes) {
  for (unsigned i = 0; i < 100000; i++) {
    free(nodes[i * 7 % NODES]);
    nodes[i * 7 % NODES] = calloc(1, 16 + i * 37 % 1500);
  }
}

int main(void) {
  static void *volatile nodes[NODES];
  UNTIL_STOPPED replace_nodes(nodes);
}
