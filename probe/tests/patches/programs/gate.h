// Lets a test put its probes in before the work, and read them before the program ends.
#include <stdio.h>

static void gate(const char *word) {
    puts(word);
    fflush(stdout);
    getchar();
}
