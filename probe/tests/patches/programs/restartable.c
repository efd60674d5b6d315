// Restartable sequences, written as librseq and TCMalloc write them.
#include <poll.h>
#include <sys/rseq.h>

#include "gate.h"

#define DESCRIPTOR ".pushsection __rseq_cs, \"aw\"; .balign 32; 3: .quad 0, 1f, 2f - 1f, 4f; .popsection\n"
#define FUNCTION(name, body) ".text; .type " name ", @function; " name ":\n" DESCRIPTOR body "\n.size " name ", . - " name "\n"
#define SIGNATURE ".byte 0x0f, 0x1f, 0x05; .long 0x53053053\n"

// Loops inside a sequence, and gives 1 if it ever finds itself there unarmed.
long spins(volatile void *armed, long rounds);
__asm__(FUNCTION("spins", "0: lea 3b(%rip), %rax; mov %rax, (%rdi)\n"
                          "1: cmpq $0, (%rdi); je 5f; dec %rsi; jg 1b\n"
                          "2: mov $0, %eax; ret\n"
                          "5: mov $1, %eax; ret\n" SIGNATURE "4: jmp 0b")
        // Its first instruction arms the sequence.
        FUNCTION("arms", "mov %rsi, 1000(%rdi); 1: incq 1000(%rdx); 2: ret\n" SIGNATURE "4: jmp arms")
        // The only spare bytes in reach of its entry are the signature's.
        ".fill 200, 1, 0xf4\n" FUNCTION("signed", "xor %eax, %eax; ret\n" SIGNATURE "4: ret; 1: cld; 2: ret"));

int main(void) {
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    long unarmed = 0;
    puts("ready");
    fflush(stdout);
    while (!poll(&(struct pollfd){0, POLLIN}, 1, 0)) unarmed += spins(&area->rseq_cs, 10000000);
    printf("%ld unarmed\n", unarmed);
    getchar();
    gate("done");
}
