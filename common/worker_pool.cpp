#include "common/worker_pool.hpp"

#include <sched.h>

#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "common/descriptor.hpp"

namespace fftd {

unsigned usable_cores() {
  cpu_set_t cores;
  check_system(sched_getaffinity(0, sizeof cores, &cores), "cannot count the cores");
  return CPU_COUNT(&cores);
}

struct WorkerPool::Threads : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

WorkerPool::WorkerPool(std::size_t threads) : threads_(std::make_unique<Threads>(threads)) {}

WorkerPool::~WorkerPool() { threads_->join(); }

void WorkerPool::post(std::function<void()> task) {
  boost::asio::post(threads_->get_executor(), std::move(task));
}

}  // namespace fftd
