#pragma once

#include <memory>
#include <vector>

#include <boost/align/aligned_allocator.hpp>

#include "pipeline/backend.hpp"

namespace fftd::cpu {

template <class Value>
using AlignedVector = std::vector<Value, boost::alignment::aligned_allocator<Value, 64>>;

/// The FFT of one frame in every channel. Any number of threads may execute it at once.
template <class Real>
class FftwPlan {
 public:
  /// A thorough plan is measured, and remembered on disk. A quick one uses what is remembered, or estimates.
  /// Planning overwrites both arrays.
  FftwPlan(const Transform& transform, PlanEffort effort, AlignedVector<Real>& frame,
           AlignedVector<Bin<Real>>& spectrum);
  FftwPlan(const FftwPlan&) = delete;
  FftwPlan& operator=(const FftwPlan&) = delete;
  ~FftwPlan();

  /// Whether `execute` can work at that address.
  static bool is_aligned(const void* address);
  /// A real frame is overwritten, and a complex one is only read.
  void execute(Real* frame, Bin<Real>* spectrum) const;

 private:
  bool complex_;
  void* plan_ = nullptr;
};

}  // namespace fftd::cpu
