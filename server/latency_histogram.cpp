#include "server/latency_histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace fftd::server {
namespace {

constexpr unsigned kBucketsPerOctave = 64;
constexpr std::int64_t kLongest = std::int64_t{1} << 40U;

std::size_t bucket_of(std::int64_t nanoseconds) {
  const auto value = static_cast<std::uint64_t>(std::clamp<std::int64_t>(nanoseconds, 0, kLongest));
  const std::size_t shift = std::bit_width(value / (2 * std::uint64_t{kBucketsPerOctave}));
  return shift * kBucketsPerOctave + (value >> shift);
}

std::int64_t upper_edge_of(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket / kBucketsPerOctave, 1) - 1;
  return static_cast<std::int64_t>((bucket - shift * kBucketsPerOctave + 1) << shift) - 1;
}

}  // namespace

void LatencyCounts::add(std::int64_t nanoseconds) {
  const std::size_t bucket = bucket_of(nanoseconds);
  if (bucket >= buckets_.size()) buckets_.resize(bucket + kBucketsPerOctave);
  ++buckets_[bucket];
  ++count_;
  max_ = std::max(max_, nanoseconds);
}

void LatencyCounts::add(const LatencyCounts& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  std::transform(other.buckets_.begin(), other.buckets_.end(), buckets_.begin(), buckets_.begin(),
                 std::plus());
  count_ += other.count_;
  max_ = std::max(max_, other.max_);
}

std::int64_t LatencyCounts::quantile(double fraction) const {
  const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count_)));
  std::uint64_t seen = 0;
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (seen >= rank) return std::min(upper_edge_of(bucket), max_);
  }
  return max_;
}

void LatencyHistogram::add(std::int64_t nanoseconds, TimePoint now) {
  const double seconds = static_cast<double>(nanoseconds) * 1e-9;
  ++lifetime_.buckets.at(std::ranges::lower_bound(kBoundsSeconds, seconds) - kBoundsSeconds.begin());
  lifetime_.sum_seconds += seconds;

  const std::int64_t number = now.time_since_epoch() / kSliceLength;
  Slice& slice = slices_.at(number % kSlices);
  if (slice.number != number) slice = {number, {}};
  slice.counts.add(nanoseconds);
}

LatencyCounts LatencyHistogram::last_minute(TimePoint now) const {
  const std::int64_t newest = now.time_since_epoch() / kSliceLength;
  LatencyCounts counts;
  for (const Slice& slice : slices_) {
    if (slice.number > newest - kSlices) counts.add(slice.counts);
  }
  return counts;
}

}  // namespace fftd::server
