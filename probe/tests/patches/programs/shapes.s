# Functions of awkward shapes. None is aligned, so the only padding is what is written here.
.intel_syntax noprefix
.macro function name
.globl \name
.type \name, @function
\name:
.cfi_startproc
.endm
.macro end name
.cfi_endproc
.size \name, . - \name
.endm
.text

# Shorter than a jump, with nothing to spare.
function cramped
    ret
end cramped

function padded
    mov eax, edi
    ret
end padded
.fill 4, 1, 0xcc

# The loop's head is the third byte.
function early_loop
    xor eax, eax
1:  add rax, rdi
    add rax, 1000
    sub rax, 1000
    dec rdi
    jnz 1b
    ret
end early_loop
.fill 4, 1, 0x90

# The loop's head is the second byte, where not even a short jump fits.
function earliest_loop
    cld
1:  dec rdi
    jnz 1b
    mov eax, 7
    ret
end earliest_loop

function loop_to_entry
    endbr64
    add rsi, rdi
    sub rdi, 1
    jnz loop_to_entry
    mov rax, rsi
    add rax, 1
    ret
end loop_to_entry

function conditional_tail
    test edi, 1
    jnz padded
    mov eax, 5
    ret
end conditional_tail

# A `ret` that is jumped to, with no room after it.
function lone_return
    mov eax, 3
    test edi, 1
    jz 1f
    add eax, 1000
1:  ret
end lone_return

# A `ret` that a call returns to, with no room after it.
function cramped_exit
    mov edi, 1000
    call return_address
    ret
end cramped_exit

# The call begins in the first five bytes.
function early_call
    sub rsp, 8
.cfi_def_cfa_offset 16
    call return_address
    lea rcx, [rip + early_call]
    sub rax, rcx
    add rsp, 8
.cfi_def_cfa_offset 8
    ret
end early_call

# Calls through a register, the stack and a variable, and adds up the offsets that they return to.
function pointer_calls
    push rbx
.cfi_def_cfa_offset 16
    lea rbx, [rip + return_address]
    push rbx
.cfi_def_cfa_offset 24
    call rbx
    mov rbx, rax
    call [rsp]
    add rbx, rax
    call [rip + pointer]
    add rax, rbx
    lea rcx, [rip + pointer_calls]
    lea rcx, [rcx + 2 * rcx]
    sub rax, rcx
    pop rbx
.cfi_def_cfa_offset 16
    pop rbx
.cfi_def_cfa_offset 8
    ret
end pointer_calls

function return_address
    mov rax, [rsp]
    ret
end return_address

.data
pointer: .quad return_address
.section .note.GNU-stack, "", @progbits
