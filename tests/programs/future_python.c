/* Looks like a Python of a version that has yet to come. */
#include "common.h"

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096];

NAMED void _PyEval_EvalFrameDefault(void) { COMPUTE(0.01); }

int main(void) { UNTIL_STOPPED _PyEval_EvalFrameDefault(); }
