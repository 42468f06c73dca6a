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

std::future<std::unique_ptr<StreamResources>> Planner::prepare(Backend& backend, const Transform& transform,
                                                               RingSizes sizes) {
  auto task = std::make_shared<std::packaged_task<std::unique_ptr<StreamResources>()>>([=, this, &backend] {
    std::shared_ptr<Plan> shared_plan = plan(backend, transform, PlanEffort::quick);
    auto resources = std::make_unique<StreamResources>(sizes);
    resources->plan = std::move(shared_plan);
    resources->state =
        making_room([&] { return backend.attach(*resources->plan, resources->samples, resources->rows); });
    return resources;
  });
  auto prepared = task->get_future();
  threads_.post([this, task] {
    (*task)();
    waker_.wake();
  });
  return prepared;
}

void Planner::retire(std::unique_ptr<StreamResources> resources) {
  {
    const std::scoped_lock lock(mutex_);
    retired_.push_back(std::move(resources));
  }
  threads_.post([this] { free_retired(); });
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
