// Shapes of control flow. The tests find lines by the comments that end them.
#include <stdio.h>
#include <stdlib.h>
#define KEPT __attribute__((noinline, used))
#define STEP(x) sink = sink * 3 + (x)

volatile long sink;
double readings[4];

KEPT long leaf(long x) { return x * 3 + sink; }
long leaf_alias(long) __attribute__((alias("leaf")));
KEPT __attribute__((cold)) void complain(long x) { fprintf(stderr, "%ld\n", x); }
KEPT __attribute__((noreturn)) void die(void) { abort(); }

KEPT long dispatch(long x, long y) {
    switch (x) {
    case 0: sink = y; // fall through
    case 1: sink += 7; // fall through
    case 2: sink *= y; break;
    case 3: sink -= y; break;
    case 4: complain(y); sink = 4; break;
    case 5: sink ^= 99; break;
    case 6: sink <<= 2; break;
    case 7: sink |= y; break;
    }
    return sink;
}

KEPT long unchecked(const char *codes) {
    for (;; codes++) {
        switch (*codes) {
        case 0: return sink;
        case 1: leaf(1); // fall through
        case 2: sink *= 5; break;
        case 3: sink -= leaf(3); break;
        case 4: sink ^= 99; break;
        case 5: sink <<= 2; break;
        case 6: sink >>= 1; break;
        default: __builtin_unreachable();
        }
    }
}

KEPT long interpret(const unsigned char *codes) {
    static const void *const labels[] = {&&add, &&twice, &&stop};
    goto *labels[*codes++];
add:
    sink += 1;
twice:
    sink *= 2;
    goto *labels[*codes++];
stop:
    return sink;
}

KEPT long unlikely(long x) {
    long y = leaf(x);
    if (y == 12345) {
        complain(x);
        y = leaf(y) + x;
    }
    return leaf(y) + y;
}

KEPT long forward(long x) { return leaf(x + 1); }
KEPT long through(long (*function)(long)) { return function(2); }

KEPT long checked(long x) {
    if (x < 0) die();
    if (x > 99) exit(1);
    return leaf(x) + 1;
}

static inline __attribute__((always_inline)) void helper(long x) {
    STEP(x); // helper's line
}

KEPT void nest(long rows, long columns) {
    long total = 0;
    int is_wide = columns > 32;
    for (long row = 0; row < rows; row++) { // outer first
        for (long column = 0; column < columns; column++) { // inner first
            helper(column);
            STEP(total); // inner last
        }
        if (is_wide) leaf(total);
        total += leaf(row); // outer last
    }
    sink = total;
}

static inline __attribute__((always_inline)) void repeat(long times) {
    for (long turn = 0; turn < times; turn++) // repeat first
        sink += leaf(turn); // repeat last
}

KEPT void host(long times) {
    sink = 1;
    repeat(times);
    sink = 2;
}

static long (*choose(void))(long) { return leaf; }
long chosen(long) __attribute__((ifunc("choose")));

int main(int count, char **words) { return chosen(count) + !words; }
