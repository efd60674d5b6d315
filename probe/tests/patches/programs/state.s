# void round_trip(const struct state *): loads that state, calls `bystander`, and stores the state in `seen`.
.intel_syntax noprefix
.macro registers operation
.set at, 0
.irp register, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rdi
    \operation \register
.set at, at + 8
.endr
.endm
.macro load register
    mov \register, [rdi + at]
.endm
.macro store register
    mov [rip + seen + at], \register
.endm
.macro red_zone operation
.set at, 0
.rept 16
    \operation
.set at, at + 8
.endr
.endm
.macro fill_word
    mov qword ptr [rsp - 128 + at], 0x5a5a00 + at
.endm
.macro store_word
    movq mm0, [rsp - 128 + at]
    movq [rip + seen + 128 + at], mm0
.endm
.text

.globl round_trip
.type round_trip, @function
round_trip:
.irp register, rbx, rbp, r12, r13, r14, r15
    push \register
.endr
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovdqu ymm\n, [rdi + 256 + 32 * \n]
.endr
    push [rdi + 120]
    popfq
    registers load
    call bystander
    registers store
    pushfq
    pop [rip + seen + 120]
    cld
    emms
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovdqu [rip + seen + 256 + 32 * \n], ymm\n
.endr
.irp register, r15, r14, r13, r12, rbp, rbx
    pop \register
.endr
    ret
.size round_trip, . - round_trip

# Changes no register and no flag. Its red zone is live at the head of a loop, which runs once.
.globl bystander
.type bystander, @function
bystander:
    red_zone fill_word
1:  red_zone store_word
    jrcxz 2f
    jmp 3f
2:  jmp 1b
3:  mov [rip + seen], rax
    ret
.size bystander, . - bystander

.section .note.GNU-stack, "", @progbits
