#include <algorithm>
#include <vector>
#include "common.h"
namespace shapes {
template <class T> struct Mesh {
  __attribute__((always_inline)) int refine(int) const {
    BLOCK(); /* blocks */
    return 1;
  }
};
namespace {
INLINED void visit(int level) { Mesh<float>().refine(level); }
}
REAL void walk(const std::vector<int> &levels) {
  std::for_each(levels.begin(), levels.end(), [](int level) { visit(level); });
}
}
int main() { shapes::walk({1, 2}); }
