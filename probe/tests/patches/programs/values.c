#include "gate.h"

int level;

__attribute__((noipa)) long six(long a, long b, long c, long d, long e, long f) { return a + b + c + d + e + f; }
__attribute__((noipa)) double scale(double value, double by) { return value * by; }

int main(void) {
    gate("ready");
    for (level = 0; level < 3000; level++) {
        if (level < 10) six(level, 2, 3, 4, 5, 6);
        scale(level, 0.5);
    }
    gate("done");
}
