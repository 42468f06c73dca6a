#pragma once

#include <atomic>

#include "cpu/rows.hpp"
#include "pipeline/backend.hpp"

namespace fftd::cpu {

/// A stream's open row. Its jobs run side by side, and take turns only to join their ends of it.
struct CpuStreamState : StreamState {
  CpuStreamState(const Transform& transform, MemoryBudget& budget)
      : memory(budget.reserve(bytes_for(transform))), open_row(bytes_for(transform) / sizeof(double)) {}

  static std::uint64_t bytes_for(const Transform& transform) {
    return transform.average > 1 ? transform.spectrum_values() * sizeof(double) : 0;
  }

  MemoryBudget::Share memory;
  PowerTotals open_row;
  /// The data thread's count of jobs, which numbers their turns.
  std::uint32_t turns_given = 0;
  std::atomic<std::uint32_t> turns_taken = 0;
};

class CpuPlan : public Plan {
 public:
  using Plan::Plan;

  /// What a plan needs with scratch for one worker.
  static std::uint64_t least_bytes(const Transform& transform);
  static std::shared_ptr<CpuPlan> make(const Transform& transform, PlanEffort effort, unsigned workers,
                                       MemoryBudget& budget);

  /// Any worker may call it. A stream's jobs must start in the order of their turns.
  virtual void run(Job& job, std::uint32_t turn) = 0;
};

}  // namespace fftd::cpu
