/* The job that the agent's tests measure. It starts when a byte arrives on its input, and runs until it is killed. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define FOREVER for (;;)

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, queue_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static volatile long sink;

static pthread_t spawn(void *(*body)(void *)) {
  pthread_t thread;
  if (pthread_create(&thread, 0, body, 0)) abort();
  return thread;
}

KEEP void compute(long rounds) { while (rounds--) sink++; }
KEEP void *spin(void *unused) { FOREVER compute(1000); }
KEEP void *nap(void *unused) { FOREVER usleep(2000); }
KEEP void *take_lock(void *unused) { FOREVER pthread_mutex_lock(&table_lock); }
KEEP void *hold_lock(void *unused) { pthread_mutex_lock(&table_lock); spawn(take_lock); FOREVER sleep(100); }
KEEP void *await_work(void *unused) { pthread_mutex_lock(&queue_lock); FOREVER pthread_cond_wait(&work_ready, &queue_lock); }
KEEP void *await_child(void *unused) { FOREVER wait(0); }
KEEP void *lock_file(void *unused) { FOREVER flock(open("shared.lock", O_CREAT | O_RDWR, 0600), LOCK_EX); }

KEEP void *read_pipe(void *unused) {
  int ends[2];
  if (pipe(ends)) abort();
  if (!fork()) FOREVER pause();
  close(ends[1]);
  spawn(await_child);
  for (char byte;;) sink += read(ends[0], &byte, 1);
}

/* Connects to a listener of its own, and polls the connection beside a pair of sockets that only wakes it. */
static void poll_connection(struct sockaddr *address, socklen_t size) {
  int family = address->sa_family, listener = socket(family, SOCK_STREAM, 0), client = socket(family, SOCK_STREAM, 0), pair[2];
  if (bind(listener, address, size) || listen(listener, 1) || getsockname(listener, address, &size)) abort();
  if (connect(client, address, size) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) abort();
  FOREVER poll((struct pollfd[]){{pair[0], POLLIN}, {client, POLLIN}, {pair[1], POLLIN}}, 3, -1);
}

KEEP void *await_reply(void *unused) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  poll_connection((struct sockaddr *)&address, sizeof address);
  abort();
}

KEEP void *touch_pages(void *unused) {
  enum { SIZE = 1 << 20 };
  FOREVER {
    volatile char *pages = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < SIZE; i += 4096) pages[i] = 1;
    munmap((void *)pages, SIZE);
  }
}

KEEP void dribble(int fd) { for (int i = 0; i < 10000; i++) sink += write(fd, "12345678\n", 9); lseek(fd, 0, SEEK_SET); }
KEEP void sip(int fd) { char byte; sink += read(fd, &byte, 1); }
KEEP void gulp(int fd) { static char buffer[8 << 20]; sink += read(fd, buffer, sizeof buffer); }
KEEP void read_indirectly(int fd) { char bytes[5]; sink += syscall(SYS_read, fd, bytes, sizeof bytes); }
KEEP void ask_indirectly(int fd) { sink += syscall(SYS_getppid, fd, 0, 5); }

KEEP void *keep_gulping(void *unused) { for (int fd = open("/dev/zero", 0);;) gulp(fd); }

/* As a debugger's watchpoints do. */
static void take_debug_registers(void) {
  static long watched[4];
  for (int i = 0; i < 4; i++) {
    struct perf_event_attr watch = {PERF_TYPE_BREAKPOINT, sizeof watch, .bp_type = HW_BREAKPOINT_W,
                                    .bp_addr = (long)&watched[i], .bp_len = 8, .exclude_kernel = 1, .exclude_hv = 1};
    while (syscall(SYS_perf_event_open, &watch, 0, -1, -1, 0) < 0) {}
  }
}

static jmp_buf after_trap;
static void leave_trap(int number) { _longjmp(after_trap, 1); }
KEEP void trap_and_sip(int fd) {
  sigaction(SIGILL, &(struct sigaction){.sa_handler = leave_trap, .sa_flags = SA_NODEFER}, 0);
  FOREVER { sip(fd); for (volatile int i = 0; i < 4; i++) if (!_setjmp(after_trap)) __builtin_trap(); }
}

static void *volatile block;
KEEP void by_malloc(void) { block = malloc(40); }
KEEP void by_realloc(void) { block = realloc(block, 300); free(block); }
KEEP void by_calloc(void) { block = calloc(7, 24); free(block); }
KEEP void by_alignment(void) { block = aligned_alloc(64, 192); free(block); }

KEEP void *exec_again(void *unused) { execl("./renamed", "renamed", "spin", "now", NULL); abort(); }
KEEP void *wake_late(void *unused) { char byte; sink += read(0, &byte, 1); return spin(0); }

int main(int argc, char **argv) {
  char byte, *mode = argv[1];
  if (argc == 2 && read(0, &byte, 1) != 1) return 1;
  if (!strcmp(mode, "spin")) spin(0);
  if (!strcmp(mode, "faults")) touch_pages(0);
  if (!strcmp(mode, "watched")) take_debug_registers(), keep_gulping(0);
  if (!strcmp(mode, "both")) spawn(keep_gulping), mode = "dribble";
  if (!strcmp(mode, "dribble")) for (int fd = creat("dribbled", 0600);;) dribble(fd);
  if (!strcmp(mode, "gulp")) for (int fd = open("/dev/zero", 0);;) { gulp(fd); for (int i = 0; i < 10; i++) sip(fd); }
  if (!strcmp(mode, "indirect")) for (int fd = open("/dev/zero", 0);;) read_indirectly(fd), ask_indirectly(fd);
  if (!strcmp(mode, "traps")) trap_and_sip(open("/dev/zero", 0));
  if (!strcmp(mode, "allocate")) FOREVER by_malloc(), by_realloc(), by_calloc(), by_alignment();
  if (!strcmp(mode, "brief")) return compute(5000000), 0;
  if (!strcmp(mode, "exec")) pthread_join(spawn(exec_again), 0);
  if (!strcmp(mode, "children")) FOREVER { if (!fork()) execl("./renamed", "renamed", "brief", "now", NULL); wait(0); }
  if (!strcmp(mode, "crowd")) { for (int i = 0; i < 600; i++) spawn(await_work); spawn(wake_late); FOREVER pause(); }
  if (!strcmp(mode, "idle")) { for (int i = 0; i < 200; i++) spawn(await_work); spawn(wake_late); FOREVER pause(); }
  spawn(nap), spawn(hold_lock), spawn(await_work), spawn(read_pipe), spawn(await_reply), spawn(lock_file);
  return pthread_join(spawn(spin), 0);
}
