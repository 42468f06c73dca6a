#include "pipeline/planner.hpp"

#include <algorithm>

namespace fftd {

std::shared_ptr<Plan> Planner::plan(Backend& backend, const Transform& transform, PlanEffort effort) {
  std::shared_ptr<Cached> cached;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(cache_, [](const auto& entry) {
      const std::unique_lock idle(entry.second->planning, std::try_to_lock);
      return idle && entry.second.use_count() == 1 && entry.second->plan.expired();
    });
    std::shared_ptr<Cached>& entry = cache_[{&backend, transform}];
    if (!entry) entry = std::make_shared<Cached>();
    cached = entry;
  }
  const std::scoped_lock lock(cached->planning);
  std::shared_ptr<Plan> plan = cached->plan.lock();
  if (!plan) cached->plan = plan = making_room([&] { return backend.make_plan(transform, effort); });
  return plan;
}

bool Planner::is_quick(Backend& backend, const Transform& transform) {
  constexpr std::uint64_t kMostQuickSamples = 262144;
  if (transform.frame_samples() * transform.channels <= kMostQuickSamples) return true;
  const std::scoped_lock lock(mutex_);
  const auto cached = cache_.find({&backend, transform});
  if (cached == cache_.end()) return false;
  const std::unique_lock idle(cached->second->planning, std::try_to_lock);
  return idle && !cached->second->plan.expired();
}

std::future<std::unique_ptr<StreamResources>> Planner::prepare(Backend& backend, const Transform& transform,
                                                               RingSizes sizes, std::stop_token abandoned) {
  // Reserved here if that takes no wait, so that those who came first get the memory.
  auto make = [=, this, &backend, abandoned = std::move(abandoned),
               reserved = memory_.try_to_reserve(sizes.bytes())]() mutable {
    std::optional<MemoryBudget::Share> memory = std::move(reserved);
    if (abandoned.stop_requested()) return std::unique_ptr<StreamResources>();
    if (!memory) memory = making_room([&] { return memory_.reserve(sizes.bytes()); });
    std::shared_ptr<Plan> shared_plan = plan(backend, transform, PlanEffort::quick);
    auto resources = std::make_unique<StreamResources>(sizes, std::move(*memory));
    resources->plan = std::move(shared_plan);
    resources->state =
        making_room([&] { return backend.attach(*resources->plan, resources->samples, resources->rows); });
    return resources;
  };
  auto task = std::make_shared<std::packaged_task<std::unique_ptr<StreamResources>()>>(std::move(make));
  auto prepared = task->get_future();
  (is_quick(backend, transform) ? quick_threads_ : slow_threads_).post([this, task] {
    (*task)();
    waker_.wake();
  });
  return prepared;
}

MemoryBudget::Share Planner::reserve_at_once(std::uint64_t bytes) {
  try {
    return memory_.reserve(bytes);
  } catch (const Error&) {
    freeing_thread_.post([this] { free_unused(); });
    throw;
  }
}

void Planner::retire(std::unique_ptr<StreamResources> resources) {
  {
    const std::scoped_lock lock(mutex_);
    retired_.push_back(std::move(resources));
  }
  freeing_thread_.post([this] { free_retired(); });
}

void Planner::free_retired() {
  constexpr std::size_t kRecentPlans = 4;
  const std::scoped_lock freeing(freeing_);
  // Declared before the lock, so that they are freed after it is released.
  std::vector<std::unique_ptr<StreamResources>> retired;
  std::vector<std::shared_ptr<Plan>> evicted;
  const std::scoped_lock lock(mutex_);
  retired.swap(retired_);
  for (const auto& resources : retired) {
    std::erase(recent_, resources->plan);
    recent_.push_back(resources->plan);
  }
  for (; recent_.size() > kRecentPlans; recent_.pop_front()) evicted.push_back(recent_.front());
}

void Planner::free_unused() {
  free_retired();
  const std::scoped_lock freeing(freeing_);
  std::deque<std::shared_ptr<Plan>> evicted;
  const std::scoped_lock lock(mutex_);
  evicted.swap(recent_);
}

}  // namespace fftd
