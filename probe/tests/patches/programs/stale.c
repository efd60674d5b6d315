#include <setjmp.h>

#include "gate.h"

static jmp_buf escape;

__attribute__((noipa)) int leaves(int abruptly) {
    if (abruptly) longjmp(escape, 1);
    return 1000;
}

// Its first call is under way when the probes go in.
__attribute__((noipa)) int waits(const char *word) {
    if (word) gate(word);
    return 1000;
}

int main(void) {
    waits("ready");
    waits(0);
    // Both calls have the same stack pointer.
    if (!setjmp(escape)) leaves(1);
    leaves(0);
    gate("done");
}
