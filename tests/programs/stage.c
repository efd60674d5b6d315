/* A stage of a pipeline: the first makes blocks quickly, and the next is slow to take them. */
#include "common.h"

static char block[65536];

NAMED void emit_block(void) { COMPUTE(0.001); CHECK(write(1, block, sizeof block) == sizeof block); }
NAMED void squeeze_block(void) { COMPUTE(0.01); }

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "emit") == 0) UNTIL_STOPPED emit_block();
  else while (fread(block, sizeof block, 1, stdin)) squeeze_block();
}
