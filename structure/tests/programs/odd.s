# What compilers do not write.
.macro function name
.globl \name
.type \name, @function
\name:
.endm
.text
function main
    ret
.size main, . - main
function computed
    lea 1f(%rip), %rax
    imul $3, %rdi
    add %rdi, %rax
    jmp *%rax
1:  ret
.size computed, . - computed
function garbled
    .byte 0x06
    ret
.size garbled, . - garbled
function overlapping
    je 1f + 1
1:  lock incl (%rdi)
    ret
.size overlapping, . - overlapping
function borrower
    jmp .Lborrowed
.size borrower, . - borrower
function lender
    inc %edi
.Lborrowed:
    inc %edi
.Lpointed_at:
    inc %edi
    inc %edi
    ret
.size lender, . - lender
function runs_on
    inc %edi
.size runs_on, . - runs_on
function endless
    ret
.data
.balign 8
    .quad .Lpointed_at
.section .note.GNU-stack, "", @progbits
