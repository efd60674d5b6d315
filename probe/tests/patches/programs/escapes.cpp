// Calls that end other than by returning to their caller at once.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "gate.h"

#define PROBED extern "C" __attribute__((noipa))

static int cleanups;
struct Cleanup {
    ~Cleanup() { cleanups++; }
};

PROBED int thrower(int n) {
    if (n % 2) throw n;
    return n + 1000;
}
PROBED int passes_exception(int n) {
    Cleanup cleanup;
    return thrower(n) + 1;
}

static jmp_buf escape;
PROBED int jumper(int n) {
    if (n % 2) longjmp(escape, 1);
    return n + 1000;
}

PROBED void *cancelled(void *) {
    Cleanup cleanup;
    for (;;) pause();
}

static ucontext_t contexts[2];
PROBED int yields(int from) { return swapcontext(&contexts[from], &contexts[!from]) + 1000; }
static void coroutine() {
    for (;;) yields(1);
}

PROBED long recursive(long depth) {
    if (depth == 0) return 1000;
    volatile long below = recursive(depth - 1);
    return below + 1;
}

PROBED long busy(long n) { return n * 3 + 1000; }
static void *spin(void *) {
    for (long n = 0; n < 100000; n++) busy(n);
    return nullptr;
}

static volatile sig_atomic_t signals;
PROBED long interrupted(long n) { return n * 5 + 1000; }
static void on_signal(int) { signals = signals + (interrupted(1) == 1005); }
extern "C" {
long interrupted_calls;
}
PROBED void note_interrupted_calls() { asm volatile("nopl 0x100(%rax)"); }

int main() {
    gate("ready");
    long sum = 0;
    for (int n = 0; n < 100; n++) {
        try {
            sum += passes_exception(n);
        } catch (int caught) {
            sum -= caught;
        }
    }
    for (volatile int n = 0; n < 100; n = n + 1)
        if (!setjmp(escape)) jumper(n);

    pthread_t threads[4];
    pthread_create(threads, nullptr, cancelled, nullptr);
    pthread_cancel(threads[0]);
    pthread_join(threads[0], nullptr);

    static char stack[1 << 16];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = {stack, 0, sizeof stack};
    makecontext(&contexts[1], coroutine, 0);
    for (int n = 0; n < 100; n++) sum += yields(0);

    sum += recursive(99);

    pid_t child = fork();
    for (auto &thread : threads) pthread_create(&thread, nullptr, spin, nullptr);
    for (auto &thread : threads) pthread_join(thread, nullptr);
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);

    signal(SIGALRM, on_signal);
    itimerval often = {{0, 200}, {0, 200}};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (; signals < 200; interrupted_calls++) interrupted(2);
    signal(SIGALRM, SIG_IGN);
    interrupted_calls += signals;
    note_interrupted_calls();

    printf("%ld, %d cleanups\n", sum, cleanups);
    gate("done");
}
