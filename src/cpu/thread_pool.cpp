#include "cpu/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "core/process_local.hpp"
#include "cpu/affinity.hpp"

namespace kops::cpu {
namespace {

/// Waking a thread costs tens of microseconds, so each polls before it sleeps: long enough to
/// bridge the Python code between two calls of a model. Polling yields to whatever else can run.
constexpr std::chrono::microseconds kPollTime{500};

using Clock = std::chrono::steady_clock;

/// Whether the condition came true before the deadline.
template <class Condition>
bool poll(Clock::time_point deadline, const Condition& is_true) {
  while (Clock::now() < deadline) {
    if (is_true()) return true;
    std::this_thread::yield();
  }
  return false;
}

/// The pool's mutex is held for far less time than it takes to fall asleep on it and wake again.
std::unique_lock<std::mutex> acquire(std::mutex& mutex) {
  constexpr int kAttempts = 256;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
  }
  return std::unique_lock(mutex);
}

/// One call of parallel_for. It lives on the caller's stack.
struct Job {
  const TaskFunction& run;
  const std::int64_t count;
  const std::int64_t workers;
  /// The caller's rounding and subnormal modes, so that it does not matter who runs a task.
  std::fenv_t float_modes{};
  std::atomic<std::int64_t> next_task{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
  // These two change under the pool's mutex.
  std::int64_t next_worker = 1;
  std::atomic<std::int64_t> busy_helpers{0};

  void work(std::int64_t worker) noexcept {
    try {
      for (std::int64_t task = next_task++; task < count; task = next_task++) {
        run(task, worker);
      }
    } catch (...) {
      next_task = count;
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

/// Threads start when a job first needs them, and last as long as the process.
class ThreadPool {
 public:
  void run(Job& job) {
    open(job);
    job.work(0);
    {
      const auto lock = acquire(mutex_);
      close(job);
    }
    const auto finished = [&] { return job.busy_helpers == 0; };
    if (poll(Clock::now() + kPollTime, finished)) return;
    std::unique_lock lock(mutex_);
    helper_left_.wait(lock, finished);
  }

 private:
  /// Wakes only the helpers that the polling ones leave wanting, so calls in quick succession need
  /// no system call.
  void open(Job& job) {
    auto lock = acquire(mutex_);
    for (; threads_ < job.workers - 1 && start_thread(); ++threads_) {
      ++polling_;
    }
    open_jobs_.push_back(&job);
    std::int64_t wanted = -polling_;
    for (const Job* each : open_jobs_) {
      wanted += each->workers - each->next_worker;
    }
    const bool wants_all = wanted >= threads_ - polling_;
    has_open_jobs_ = true;
    lock.unlock();
    if (wants_all) return job_opened_.notify_all();
    for (; wanted > 0; --wanted) {
      job_opened_.notify_one();
    }
  }

  /// Lets no more helpers join. The mutex must be held.
  void close(Job& job) {
    std::erase(open_jobs_, &job);
    has_open_jobs_ = !open_jobs_.empty();
  }

  /// When the system refuses a thread, the job runs on those that there are.
  bool start_thread() {
    // The thread inherits this mask, so the program's signals stay with the program's threads.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const auto entry = [](void* pool) -> void* { static_cast<ThreadPool*>(pool)->serve(); };
    pthread_t thread{};
    const bool started = pthread_create(&thread, nullptr, entry, this) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (!started) return false;
    give_affinity_mask(thread);
    pthread_detach(thread);
    return true;
  }

  /// Returns with the mutex held and a job open. A helper that wakes too late for one job polls
  /// again, and so is in time for the next.
  std::unique_lock<std::mutex> await_job() {
    while (true) {
      const auto deadline = Clock::now() + kPollTime;
      while (poll(deadline, [this] { return has_open_jobs_.load(); })) {
        if (auto lock = acquire(mutex_); has_open_jobs_) return lock;
      }
      auto lock = acquire(mutex_);
      if (!has_open_jobs_) {
        --polling_;
        job_opened_.wait(lock);
        ++polling_;
      }
      if (has_open_jobs_) return lock;
    }
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "kops");
    while (true) {
      auto lock = await_job();
      Job& job = *open_jobs_.front();
      const std::int64_t worker = job.next_worker++;
      if (job.next_worker == job.workers) close(job);
      ++job.busy_helpers;
      --polling_;
      lock.unlock();

      std::fesetenv(&job.float_modes);
      job.work(worker);

      lock = acquire(mutex_);
      ++polling_;
      // The caller may destroy the job as soon as this reaches zero.
      if (--job.busy_helpers == 0) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_, helper_left_;
  /// The jobs that can use another helper, oldest first.
  std::vector<Job*> open_jobs_;
  std::atomic<bool> has_open_jobs_{false};
  std::int64_t threads_ = 0;
  /// The threads that are awake and have no job.
  std::int64_t polling_ = 0;
};

}  // namespace

void parallel_for(std::int64_t count, std::int64_t workers, const TaskFunction& run) {
  Job job{.run = run, .count = count, .workers = std::min(workers, count)};
  if (job.workers > 1) {
    std::fegetenv(&job.float_modes);
    try {
      process_local<ThreadPool>().run(job);
    } catch (const std::bad_alloc&) {
      job.work(0);  // an earlier job of this call may have written results, so it must not fail
    }
  } else {
    job.work(0);
  }
  if (job.error) std::rethrow_exception(job.error);
}

void parallel_for_in_ranges(std::int64_t count, std::int64_t workers, const TaskFunction& run) {
  const std::int64_t ranges = std::min(workers, count);
  if (ranges <= 1) return parallel_for(count, 1, run);
  std::vector<std::atomic<std::int64_t>> taken(ranges);
  const auto drain = [&](std::int64_t /*task*/, std::int64_t worker) {
    for (std::int64_t turn = 0; turn < ranges; ++turn) {
      const std::int64_t range = (worker + turn) % ranges;
      const std::int64_t first = range * count / ranges;
      const std::int64_t size = (range + 1) * count / ranges - first;
      while (taken[range] < size) {
        if (const std::int64_t next = taken[range]++; next < size) run(first + next, worker);
      }
    }
  };
  parallel_for(ranges, ranges, std::cref(drain));
}

}  // namespace kops::cpu
