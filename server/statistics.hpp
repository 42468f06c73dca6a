// What the daemon counts. It all belongs to the data thread; the monitor gets copies.
#pragma once

#include <array>
#include <map>
#include <string>

#include "fftd/messages.hpp"
#include "server/latency_histogram.hpp"

namespace fftd::server {

constexpr Names<5> kStageNames{"total", "queue", "h2d", "compute", "d2h"};
/// The reasons and codes before the client library's own.
constexpr std::size_t kGapReasons = static_cast<std::size_t>(GapReason::disconnected);
constexpr std::size_t kErrorCodes = static_cast<std::size_t>(ErrorCode::timeout);

struct PipelineCounts {
  std::uint64_t samples = 0;
  std::uint64_t unused_samples = 0;
  std::array<std::uint64_t, kGapReasons> dropped_samples{};
  std::uint64_t rows = 0;
  std::uint64_t nonfinite_frames = 0;
  std::uint64_t clipped_samples = 0;
  std::uint64_t events = 0;
  std::uint64_t omitted_events = 0;
  std::uint64_t missed_deadlines = 0;
  /// By a sink that had no peer.
  std::uint64_t discarded_rows = 0;
};

struct PipelineStatistics {
  PipelineCounts counts;
  std::array<LatencyHistogram, kStageNames.size()> latency;

  void add_latency(const Latency& measured, TimePoint now);
};

struct Statistics {
  /// Keyed by the names in the configuration, so no client can add a label.
  std::map<std::string, PipelineStatistics> pipelines;
  std::array<std::uint64_t, kErrorCodes> rejected_messages{};

  /// Counts a refusal, and logs at most one a second for each code.
  void reject(const Error& error, std::string_view sender);

 private:
  std::array<TimePoint, kErrorCodes> last_logged_{};
};

}  // namespace fftd::server
