/* Generates a loop, lists it in a jitdump file, and runs it until it is stopped. */
#include "common.h"
#include <sys/mman.h>

int main(void) {
  static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; /* dec rdi; jnz back; ret */
  void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, count_down, sizeof count_down);

  uint32_t header[10] = {0x4A695444, 1, sizeof header, 62, 0, getpid()};
  struct { uint32_t kind, size; uint64_t time; uint32_t pid, tid; void *vma, *at; uint64_t length, index; char name[16]; }
      load = {0, sizeof load, 0, getpid(), getpid(), code, code, sizeof count_down, 0, "count_down"};
  char path[32];
  snprintf(path, sizeof path, "jit-%d.dump", getpid());
  int dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
  CHECK(write(dump, header, sizeof header) > 0 && write(dump, &load, sizeof load) > 0);
  CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) != MAP_FAILED);
  UNTIL_STOPPED((void (*)(long))code)(20000000);
}
