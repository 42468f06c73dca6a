#include "stages/moments/stage.hpp"
#include "stages/power/gpu_averaging.cuh"

namespace fftd::stages {
namespace {

template <class Real, std::uint32_t Sums>
struct MomentsOfPairs {
  static constexpr std::uint32_t kSums = Sums;

  [[nodiscard]] __device__ Total<kSums> empty() const { return {}; }
  [[nodiscard]] __device__ double combined(double total, double more) const { return total + more; }

  [[nodiscard]] __device__ Total<kSums> of_frame(const SpectrumReader<Real>& reader, std::uint32_t frame,
                                                 const gpu::RowValue& value) const {
    const ChannelPair pair = pairs[value.channel];
    double added[kMostSums];
    formula.terms(reader.read(frame, pair.x, value), reader.read(frame, pair.y, value), added);
    Total<kSums> total{{}, reader.is_good(frame, pair.x) && reader.is_good(frame, pair.y) ? 1U : 0U};
    for (std::uint32_t sum = 0; sum < kSums; ++sum) total.sums[sum] = added[sum];
    return total;
  }

  __device__ void finish(const SpectrumReader<Real>& reader, gpu::RowValue value,
                         const Total<kSums>& total) const {
    const ChannelPair pair = pairs[value.channel];
    double totals[kMostSums] = {};
    for (std::uint32_t sum = 0; sum < kSums; ++sum) totals[sum] = total.sums[sum];
    double numbers[kMostSums] = {};
    formula.finish(totals, total.good_frames,
                   value.job.scale * folding(reader.spectrum, reader.bin_of(value)), reader.gain_of(pair.x),
                   reader.gain_of(pair.y), numbers);
    const std::uint32_t count = value.job.band.count;
    if (formula.is_complex()) {
      value.output<Bin<Real>>(count, series)[sink.format.column_of(value.place)] = {
          static_cast<Real>(numbers[0]), static_cast<Real>(numbers[1])};
      return;
    }
    value.channel *= formula.channels_of_pair();
#pragma unroll
    for (std::uint32_t number = 0; number < kMostSums; ++number, ++value.channel) {
      if (number < formula.channels_of_pair()) sink.put(value, count, numbers[number]);
    }
  }

  LevelSink<Real> sink;
  const ChannelPair* pairs = nullptr;
  std::uint32_t series = 0;
  MomentFormula formula;
};

template <class Real>
class MomentsOnGpu final : public gpu::Kernel {
 public:
  MomentsOnGpu(const Moments& stage, const Chain& chain) : stage_(stage), chain_(chain) {}

  /// Many pairs make much work of few samples, and other streams wait behind a batch.
  void limit(gpu::BatchLimits& limits) const override {
    constexpr std::uint64_t kMostProducts = std::uint64_t{1} << 24U;
    const std::uint64_t products = stage_.pairs.size() * stage_.input.length;
    limits.frames = std::min(limits.frames, kMostProducts / products);
    limits.jobs = std::clamp<std::uint64_t>(kMostProducts / 16 / products, 1, limits.jobs);
  }

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer& input) override {
    return stage_.formula.sums() == 2 ? prepare_for<2>(workshop, input)
                                      : prepare_for<kMostSums>(workshop, input);
  }

  void enqueue(const gpu::Launch& launch) const override { start_(launch); }
  [[nodiscard]] bool can_end_batch() const override { return true; }

 private:
  template <std::uint32_t Sums>
  gpu::Buffer prepare_for(gpu::Workshop& workshop, const gpu::Buffer& input) {
    using Statistic = MomentsOfPairs<Real, Sums>;
    const Statistic moments{{workshop, stage_, chain_},
                            workshop.constant<ChannelPair>(stage_.pairs),
                            static_cast<std::uint32_t>(stage_.pairs.size()),
                            stage_.formula};
    const RowAveraging<Real, Statistic> how(workshop, input, stage_, chain_, moments);
    start_ = [how](const gpu::Launch& launch) { start_averaging(how, launch); };
    return {.values = moments.sink.levels};
  }

  const Moments& stage_;
  const Chain& chain_;
  std::function<void(const gpu::Launch&)> start_;
};

const gpu::Registry::Entry<Moments, MomentsOnGpu> moments_on_gpu;

}  // namespace
}  // namespace fftd::stages
