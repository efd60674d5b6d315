// A pool of threads whose tasks all compute while they hold one mutex.
#include <condition_variable>
#include <functional>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

#undef _GNU_SOURCE
#include "common.h"

std::mutex cache_mutex;

NAMED void evict_entries() { COMPUTE(0.01); }
NAMED void store_result() {
  std::lock_guard<std::mutex> guard(cache_mutex);
  evict_entries();
}

class Pool {
  std::mutex mutex;
  std::condition_variable changed;
  std::queue<std::function<void()>> tasks;
  std::vector<std::thread> workers;

  std::function<void()> take() {
    std::unique_lock<std::mutex> guard(mutex);
    changed.wait(guard, [&] { return !tasks.empty(); });
    auto task = tasks.front();
    if (task) tasks.pop();
    return task;
  }

 public:
  explicit Pool(int size) {
    while (size--) workers.emplace_back([this] { while (auto task = take()) task(); });
  }
  ~Pool() {
    submit(nullptr);
    for (auto &worker : workers) worker.join();
  }
  void submit(std::function<void()> task) {
    std::lock_guard<std::mutex> guard(mutex);
    tasks.push(task);
    changed.notify_all();
  }
};

int main() {
  Pool pool(3);
  // The pause makes the workers take turns, even on one processor.
  for (int i = 0; i < 3; i++) pool.submit([] { UNTIL_STOPPED { store_result(); usleep(100); } });
}
