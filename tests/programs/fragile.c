/* Fails if a call is interrupted or cut short, a byte is lost or repeated, or a signal goes missing.
   `fragile KIND` does one kind of thing; all of them compute too, so that there is a reason to sample them. */
#include "common.h"
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/uio.h>

enum { BYTES = 1 << 20 };
static char pattern[BYTES], copy[BYTES];
static int ends[2];
static volatile sig_atomic_t received;
static const char *kind;

static int is(const char *name) { return strcmp(kind, name) == 0; }
NAMED void digest(void) { COMPUTE(0.0005); }

static void timeouts(void) {
  struct epoll_event event;
  sigset_t none;
  sigemptyset(&none);
  int poller = epoll_create1(0);
  for (int i = 0; i < 10; i++) CHECK(sigtimedwait(&none, 0, &(struct timespec){0, 1000}) < 0 && errno == EAGAIN);
  CHECK(epoll_wait(poller, &event, 1, 1) == 0 && close(poller) == 0);
}

static void *drain(void *unused) {
  for (ssize_t got, at = 0;; at = (at + got) % BYTES) {
    got = is("socket") ? recv(ends[0], copy, BYTES, MSG_WAITALL) : read(ends[0], copy, BYTES - at);
    CHECK(got == BYTES || (got > 0 && !is("socket")));
    CHECK(memcmp(copy, pattern + at, got) == 0);
  }
  return unused;
}

static void transfers(void) {
  struct iovec parts[] = {{pattern, 100}, {pattern + 100, 0}, {pattern + 100, 500000}, {pattern + 500100, BYTES - 500100}};
  CHECK(write(ends[1], pattern, BYTES) == BYTES);
  CHECK(writev(ends[1], parts, 4) == BYTES);
  if (is("pipe")) return;
  CHECK(send(ends[1], pattern, BYTES, MSG_NOSIGNAL) == BYTES);
  CHECK(sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0) == BYTES);
}

static void devices(void) {
  int zero = open("/dev/zero", O_RDONLY);
  for (int i = 0; i < 10; i++) CHECK(read(zero, copy, BYTES) == BYTES);
  CHECK(getrandom(copy, BYTES / 8, 0) == BYTES / 8 && close(zero) == 0);
}

static void count(int signal) { received += signal == SIGRTMIN; }
static void signals(void) {
  received = 0;
  for (int i = 0; i < 200; i++) raise(SIGRTMIN);
  CHECK(received == 200);
}

static void *exec_exit(void *program) { digest(); return execl(program, program, "exit", NULL), NULL; }
static void children(char *program) {
  int status;
  pthread_t thread;
  pid_t child = fork();
  if (child == 0) {
    COMPUTE(0.002);
    pthread_create(&thread, 0, exec_exit, program);
    for (;;) digest();
  }
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 42);
  if ((child = vfork()) == 0) _exit(43);
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 43);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  kind = argv[1];
  if (is("exit")) return digest(), 42;
  pthread_t reader;
  signal(SIGRTMIN, count);
  if (is("pipe") || is("socket")) {
    for (int i = 0; i < BYTES; i++) pattern[i] = rand();
    CHECK((is("pipe") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
    pthread_create(&reader, 0, drain, 0);
  }
  UNTIL_STOPPED {
    digest();
    if (is("timeouts")) timeouts();
    else if (is("devices")) devices();
    else if (is("signals")) signals();
    else if (is("children")) children(argv[0]);
    else transfers();
  }
  puts("unharmed");
}
