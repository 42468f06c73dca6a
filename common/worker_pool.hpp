#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace fftd {

/// The cores that this process may run on.
unsigned usable_cores();

/// Threads that start tasks in the order they were posted. Any thread may post.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t threads);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  /// Finishes every task first.
  ~WorkerPool();

  void post(std::function<void()> task);

 private:
  struct Threads;
  std::unique_ptr<Threads> threads_;
};

}  // namespace fftd
