/* A library with one function, which -DNAME names. */
#include "common.h"

void NAME(double seconds) { COMPUTE(seconds); }
