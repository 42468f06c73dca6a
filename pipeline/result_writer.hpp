#pragma once

#include "pipeline/framer.hpp"
#include "pipeline/stream_listener.hpp"

namespace fftd {

/// A job with what its stream needs to turn it into results.
struct Work {
  Job job;
  Cut cut;
  TimePoint submitted;
  StageTimes times;
  bool done = false;
};

/// Turns a stream's finished work into results and events, and counts what has left.
class ResultWriter {
 public:
  /// The work's rows are the oldest that `ring` has not lent.
  void write(const Work& work, const Plan& plan, RowRing& ring, StreamListener& listener);

  [[nodiscard]] std::uint64_t rows_out() const { return rows_out_; }
  [[nodiscard]] std::uint64_t samples_in_rows() const { return samples_in_rows_; }
  [[nodiscard]] std::uint64_t samples_clipped() const { return samples_clipped_; }

 private:
  std::uint64_t results_out_ = 0;
  std::uint64_t rows_out_ = 0;
  std::uint64_t samples_in_rows_ = 0;
  std::uint64_t samples_clipped_ = 0;
  std::uint64_t clipped_reported_ = 0;
};

}  // namespace fftd
