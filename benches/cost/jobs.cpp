// The benchmark's jobs: `jobs KIND ROUNDS [SIZE]`. Each prints its elapsed and processor seconds, and when it ended.
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#define NAMED __attribute__((noinline))
#define WORK(steps) for (unsigned long step = 0, x = 1; step < (unsigned long)(steps); step++) { x = x * 31 + step; asm volatile("" : "+r"(x)); }

static long rounds, size;
static char *self;

static double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }
static void check(bool holds) { if (!holds) perror("jobs"), exit(1); }

NAMED static void crunch(long steps) { WORK(steps); }
NAMED static void doze() { usleep(2000); }

template <class Work> static void on_threads(long count, Work work) {
  std::vector<std::thread> threads;
  for (long index = 0; index < count; index++) threads.emplace_back(work, index);
  for (auto &thread : threads) thread.join();
}

static void compute() {
  cpu_set_t cpus;
  check(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  on_threads(CPU_COUNT(&cpus), [](long) { crunch(1000 * rounds); });
}

// On one processor, where a switch is fastest, and so what is added to it shows most.
static void ping_pong() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  static int pipes[2][2];
  check(!sched_setaffinity(0, sizeof one, &one) && !pipe(pipes[0]) && !pipe(pipes[1]) && write(pipes[0][1], "o", 1) == 1);
  on_threads(2, [](long side) {
    char ball;
    for (long round = 0; round < rounds; round++) check(read(pipes[side][0], &ball, 1) == 1 && write(pipes[!side][1], "o", 1) == 1);
  });
}

static void system_calls() {
  int zero = open("/dev/zero", O_RDONLY), null = open("/dev/null", O_WRONLY);
  char record[64];
  for (long round = 0; round < rounds; round++) check(read(zero, record, 64) == 64 && write(null, record, 64) == 64);
}

// All but one wake every ten seconds, as a server's might.
static void crowd() {
  for (long index = 1; index < size; index++)
    std::thread([index] { for (usleep(index * 10000000 / size);; sleep(10)) crunch(1000); }).detach();
  crunch(1000 * rounds);
}

static void processes() {
  std::string share = std::to_string(1 + rounds / size);
  char *words[] = {self, (char *)"child", share.data(), nullptr};
  for (pid_t child, left = size; left > 0; left--) check(!posix_spawn(&child, self, nullptr, nullptr, words, environ) && wait(nullptr) == child);
}

template <int Depth> struct Layer {
  NAMED static long visit(std::map<int, std::string> &table, int key) {
    volatile char local[160] = {};
    if constexpr (Depth == 0) { WORK(1000); return table[key % 512].append(1, 'x').erase(0, 1).size(); }
    else return Layer<Depth - 1>::visit(table, key) + local[0];
  }
};
static void deep() {
  std::map<int, std::string> table;
  for (long round = 0; round < rounds; round++) Layer<100>::visit(table, round);
}

template <int Number> NAMED static void one_of_many() { WORK(1000 + Number % 7); asm volatile("# %0" ::"i"(Number)); }
template <int... Numbers> static void call_many(std::integer_sequence<int, Numbers...>) {
  static void (*const functions[])() = {one_of_many<Numbers>...};
  for (long round = 0; round < rounds; round++) functions[round % size]();
}

template <class Work> static void for_seconds(double seconds, Work work) { for (double end = now() + seconds; now() < end;) work(); }

// Here the rounds are seconds. The bottleneck changes after `size` of them.
static void late() {
  for_seconds(size, [] { crunch(100000); });
  for_seconds(rounds - size, doze);
}

// Here too. It changes its behaviour every few seconds, and never keeps a thread or a child for long.
static void churn() {
  static std::mutex lock;
  std::array<void (*)(), 5> turns = {
      [] { crunch(2000000), usleep(4000); },
      [] { on_threads(8, [](long) { std::lock_guard held(lock); doze(); }); },
      [] { check(system("true | cat") == 0), usleep(5000); },
      [] { on_threads(200, [](long) { usleep(200000); }); },
      [] { std::vector<char> fresh(64 << 20, 1); asm volatile("" ::"r"(fresh.data()) : "memory"); usleep(60000); },
  };
  for_seconds(rounds, [&] { for_seconds(1 + rand() % 8, turns[rand() % turns.size()]); });
}

int main(int count, char **words) {
  check(count >= 3);
  self = words[0], rounds = atol(words[2]), size = count > 3 ? atol(words[3]) : 1;
  if (words[1] == std::string("child")) return crunch(1000 * rounds), 0;
  double start = now(), used = 0;
  std::map<std::string, void (*)()>{
      {"compute", compute}, {"ping-pong", ping_pong}, {"system-calls", system_calls}, {"crowd", crowd},
      {"processes", processes}, {"deep", deep}, {"late", late}, {"churn", churn},
      {"functions", [] { call_many(std::make_integer_sequence<int, 3000>()); }},
  }.at(words[1])();
  double end = now();
  for (int who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage;
    getrusage(who, &usage);
    used += usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
  }
  printf("%.6f %.6f %.6f\n", end - start, used, end);
  fflush(stdout);
  _exit(0);
}
