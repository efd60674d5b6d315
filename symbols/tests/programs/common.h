/* Each program stops at the state to be examined: blocked in read, or going round a loop after announcing it. */
#include <unistd.h>
#ifdef __clang__
#define REAL __attribute__((noinline))
#else
#define REAL __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define NO_TAIL_CALL KEEP(0)
#define ANNOUNCE() KEEP(write(1, "!", 1))
#define BLOCK() do { char byte; ANNOUNCE(); KEEP(read(0, &byte, 1)); } while (0)
