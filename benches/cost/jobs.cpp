// The benchmark's jobs: `jobs KIND ROUNDS SIZE`, beside which `jobs KIND ROUNDS SIZE yardstick` must be running.
// Each prints its elapsed and processor seconds, when it ended, and the yardstick's seconds.
#include "yardstick.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#define NAMED __attribute__((noinline))
#define WORK(steps) for (unsigned long step = 0, x = 1; step < (unsigned long)(steps); step++) { x = x * 31 + step; asm volatile("" : "+r"(x)); }

static long all_rounds, size;
static char *self;

NAMED static void crunch(long steps) { WORK(steps); }
NAMED static void doze() { usleep(2000); }

template <class Work> static void on_threads(long count, Work work) {
  std::vector<std::thread> threads;
  for (long index = 0; index < count; index++) threads.emplace_back(work, index);
  for (auto &thread : threads) thread.join();
}

static void compute(long rounds) { crunch(1000 * rounds); }

// The job ends with the thread that was held up most.
static Times on_every_processor(void (*work)(long), long rounds) {
  cpu_set_t cpus;
  check(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  std::vector<Times> each(CPU_COUNT(&cpus));
  on_threads(each.size(), [&](long index) { each[index] = in_slices(work, rounds); });
  double yardstick = 0, slowest = 0;
  for (Times times : each) yardstick += times.yardstick / each.size(), slowest = std::max(slowest, times.elapsed / times.yardstick);
  return {slowest * yardstick, yardstick};
}

// On one processor, where a switch is fastest, and so what is added to it shows most.
static void ping_pong(long rounds) {
  static int out[2], back[2];
  if (!out[0]) {
    stay_on(sched_getcpu());
    check(!pipe(out) && !pipe(back));
    std::thread([] { for (char ball;;) check(read(out[0], &ball, 1) == 1 && write(back[1], "o", 1) == 1); }).detach();
  }
  for (char ball; rounds--;) check(write(out[1], "o", 1) == 1 && read(back[0], &ball, 1) == 1);
}

static void system_calls(long rounds) {
  static int zero = open("/dev/zero", O_RDONLY), null = open("/dev/null", O_WRONLY);
  for (char record[64]; rounds--;) check(read(zero, record, 64) == 64 && write(null, record, 64) == 64);
}

// All but one wake every ten seconds, as a server's might.
static void gather_crowd() {
  for (long index = 1; index < size; index++)
    std::thread([index] { for (usleep(index * 10000000 / size);; sleep(10)) crunch(1000); }).detach();
}

// Here a round is a process.
static void processes(long rounds) {
  std::string share = std::to_string(1 + all_rounds / size);
  char *words[] = {self, (char *)"child", share.data(), (char *)"1", nullptr};
  for (pid_t child; rounds--;) check(!posix_spawn(&child, self, nullptr, nullptr, words, environ) && wait(nullptr) == child);
}

template <int Depth> struct Layer {
  NAMED static long visit(std::map<int, std::string> &table, int key) {
    volatile char local[160] = {};
    if constexpr (Depth == 0) { WORK(1000); return table[key % 512].append(1, 'x').erase(0, 1).size(); }
    else return Layer<Depth - 1>::visit(table, key) + local[0];
  }
};
static void deep(long rounds) {
  static std::map<int, std::string> table;
  for (long round = 0; round < rounds; round++) Layer<100>::visit(table, round);
}

template <int Number> NAMED static void one_of_many() { WORK(1000 + Number % 7); asm volatile("# %0" ::"i"(Number)); }
template <int... Numbers> static void call_many(std::integer_sequence<int, Numbers...>, long rounds) {
  static void (*const functions[])() = {one_of_many<Numbers>...};
  for (static long next; rounds--; next++) functions[next % size]();
}

template <class Work> static void for_seconds(double seconds, Work work) { for (double end = now() + seconds; now() < end;) work(); }

// Here the rounds are seconds. The bottleneck changes after `size` of them.
static void late(long rounds) {
  for_seconds(size, [] { crunch(100000); });
  for_seconds(rounds - size, doze);
}

// Here too. It changes its behaviour every few seconds, and never keeps a thread or a child for long.
static void churn(long rounds) {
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
  check(count >= 4);
  std::string kind = words[1];
  self = words[0], all_rounds = atol(words[2]), size = atol(words[3]);
  if (kind == "child") return compute(all_rounds), 0;
  auto work = std::map<std::string, void (*)(long)>{
      {"compute", compute}, {"ping-pong", ping_pong}, {"system-calls", system_calls}, {"crowd", compute},
      {"processes", processes}, {"deep", deep}, {"late", late}, {"churn", churn},
      {"functions", [](long rounds) { call_many(std::make_integer_sequence<int, 3000>(), rounds); }},
  }.at(kind);
  if (count > 4) serve_yardstick(work), _exit(0);
  double began = now();
  if (kind == "crowd") gather_crowd();
  double gathering = now() - began;
  Times times;
  if (kind == "late" || kind == "churn")
    work(all_rounds), times.elapsed = times.yardstick = now() - began;
  else if (kind == "compute")
    times = on_every_processor(work, all_rounds);
  else
    times = in_slices(work, kind == "processes" ? size : all_rounds);
  printf("%.6f %.6f %.6f %.6f\n", gathering + times.elapsed, processor_seconds(), now(), times.yardstick);
  fflush(stdout);
  _exit(0);
}
