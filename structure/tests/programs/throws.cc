volatile long sink;
extern "C" int puts(const char *);

namespace geo {
long cells;
template <class T> struct Grid {
    __attribute__((noinline)) void relax(T x) {
        if (x == sink) throw 1;
    }
    ~Grid() { puts("gone"); }
};
}

__attribute__((noinline)) void retry(long times) {
    geo::Grid<double> grid;
    for (long turn = 0; turn < times; turn++) {
        try {
            grid.relax(turn);
        } catch (int) {
            puts("caught");
        }
    }
}

int main(int count, char **) { retry(count + geo::cells); }
