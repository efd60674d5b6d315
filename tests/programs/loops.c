// Computes until the file `stop` exists, nearly all of it in the loop at lines 12 to 15.
#include <unistd.h>

volatile double sink = 1;

__attribute__((noinline)) void relax(long rows, long columns) {
    for (long row = 0; row < rows; row++) {
        sink += row;
        if (sink < 0)
            return;
        // The hot one.
        for (long column = 0; column < columns; column++) {
            sink = sink * 0.5 + column;
            sink = sink / 1.5 - row;
            sink = sink / 2.5 + row;
        }
    }
}

int main(int count, char **words) {
    while (access("stop", F_OK))
        relax(100 * count, 10000 * count);
    return !words;
}
