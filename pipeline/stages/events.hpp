#pragma once

#include <vector>

#include "pipeline/stages/detect.hpp"

namespace fftd {

/// Turns a peak into the tone that would have made it. The stronger neighbour's share of the peak tells how
/// far the tone lies from the bin's centre, and the window's response there tells what it lost by that.
class EventEstimator {
 public:
  explicit EventEstimator(const Transform& transform);

  /// `row` counts among those of `info`.
  [[nodiscard]] Event describe(const Peak& peak, const ResultInfo& info, std::uint32_t row) const;

 private:
  struct Response {
    double offset_bins = 0;
    /// The neighbour's amplitude over the peak's.
    double neighbour_ratio = 0;
    double loss_db = 0;
  };

  [[nodiscard]] Response response_for(double neighbour_ratio) const;

  /// By rising ratio. Empty for pooled rows, which have lost the window's shape.
  std::vector<Response> responses_;
};

}  // namespace fftd
