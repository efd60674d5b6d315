// A signal interrupts the second instruction of a function, and its handler waits far down the stack.
#include <signal.h>
#include <sys/mman.h>

#include "gate.h"

static long *page;

long loads(long *);
__asm__(".text; .type loads, @function; loads: cld; mov (%rdi), %rax; add $1000, %rax; ret; .size loads, . - loads");

static void on_fault(int signal) {
    volatile char depth[1 << 20];
    depth[0] = 0;
    gate("ready");
    mprotect(page, 4096, PROT_READ + depth[0]);
}

int main(void) {
    page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_RESETHAND}, 0);
    printf("%ld\n", loads(page) + loads(page));
    gate("done");
}
