#include "stages/power/gpu_averaging.cuh"
#include "stages/power/stage.hpp"

namespace fftd::stages {
namespace {

template <class Real>
struct PowerOfBins {
  static constexpr std::uint32_t kSums = 1;

  [[nodiscard]] __device__ Total<1> empty() const { return {{empty_total(detector)}}; }
  [[nodiscard]] __device__ Total<1> of_frame(const SpectrumReader<Real>& reader, std::uint32_t frame,
                                             const gpu::RowValue& value) const {
    return {{power_of(reader.read(frame, value.channel, value))},
            reader.is_good(frame, value.channel) ? 1U : 0U};
  }
  [[nodiscard]] __device__ double combined(double total, double more) const {
    return combine(detector, total, more);
  }

  __device__ void finish(const SpectrumReader<Real>& reader, const gpu::RowValue& value,
                         const Total<1>& total) const {
    sink.put(value, value.job.band.count,
             total.sums[0] * row_scale(detector, reader.scale_of(value), total.good_frames) *
                 folding(reader.spectrum, reader.bin_of(value)));
    if (row_frames != nullptr && value.place == 0)
      row_frames[value.batch_row * series + value.channel] = total.good_frames;
  }

  LevelSink<Real> sink;
  /// For the stages that follow: the good frames in each channel of each row. Null if none follows.
  std::uint64_t* row_frames = nullptr;
  std::uint32_t series = 0;
  Detector detector = Detector::mean;
};

template <class Real>
class PowerOnGpu final : public gpu::Kernel {
 public:
  PowerOnGpu(const Power& stage, const Chain& chain) : stage_(stage), chain_(chain) {}

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer& input) override {
    PowerOfBins<Real> power{{workshop, stage_, chain_}, nullptr, stage_.input.channels, stage_.detector};
    if (power.sink.levels != nullptr)
      power.row_frames =
          workshop.scratch<std::uint64_t>("row frames", std::uint64_t{workshop.max_rows()} * power.series);
    how_ = {workshop, input, stage_, chain_, power};
    return {.values = power.sink.levels, .row_frames = power.row_frames};
  }

  void enqueue(const gpu::Launch& launch) const override { start_averaging(how_, launch); }
  [[nodiscard]] bool can_end_batch() const override { return true; }

 private:
  const Power& stage_;
  const Chain& chain_;
  RowAveraging<Real, PowerOfBins<Real>> how_;
};

const gpu::Registry::Entry<Power, PowerOnGpu> power_on_gpu;

}  // namespace
}  // namespace fftd::stages
