#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#include "gate.h"

struct state {
    uint64_t registers[15], flags, red_zone[16], vectors[16][4];
} seen;
void round_trip(const struct state *);

// Carry, parity, adjust, zero, sign, direction and overflow.
static const int FLAGS[] = {0, 2, 4, 6, 7, 10, 11};

__attribute__((noipa)) __m256d blend(__m256d a, __m256d b, __m256d c) { return a * b + c; }

int main(void) {
    gate("ready");
    uint64_t random = 1;
    int intact = 0;
    for (int set = 0; set < 128; set++) {
        struct state given;
        for (size_t at = 0; at < sizeof given; at += 8) {
            random = random * 6364136223846793005 + 1442695040888963407;
            memcpy((char *)&given + at, &random, 8);
        }
        given.flags = 0x202;
        for (int bit = 0; bit < 7; bit++) given.flags |= (set >> bit & 1) << FLAGS[bit];
        for (int word = 0; word < 16; word++) given.red_zone[word] = 0x5a5a00 + 8 * word;
        round_trip(&given);
        intact += memcmp(&given, &seen, sizeof seen) == 0;

        __m256d lanes = {set, set / 3.0, set / 7.0, -set}, mixed = blend(lanes, lanes + 1, lanes / 9);
        printf("%a %a %a %a\n", mixed[0], mixed[1], mixed[2], mixed[3]);
    }
    printf("%d intact\n", intact);
    gate("done");
}
