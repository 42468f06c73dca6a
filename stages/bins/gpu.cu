#include "gpu/batch_ends.cuh"
#include "stages/bins/stage.hpp"
#include "stages/rows/gpu_rows.cuh"

namespace fftd::stages {
namespace {

using gpu::RowValue;

template <class Real>
__global__ void complex_rows(const __grid_constant__ SpectrumReader<Real> reader,
                             const __grid_constant__ RowFormat format,
                             const __grid_constant__ gpu::Ending ending) {
  const gpu::ProductBatch batch(reader.place);
  for (std::uint32_t index = gpu::thread_index(); index < batch.rows * reader.channels * batch.widest_band;
       index += gpu::thread_count()) {
    const RowValue value(batch, index, batch.widest_band, reader.channels);
    if (value.place >= value.job.band.count) continue;
    const std::uint32_t frame = value.job.first_frame + value.row;
    const Bin<Real>* source = reader.address_of(frame, value.channel, value);
    Bin<Real>* target =
        value.output<Bin<Real>>(value.job.band.count, reader.channels) + format.column_of(value.place);
    auto scale = static_cast<Real>(reader.scale_of(value));
    gpu::await_earlier_kernels();
    const Bin<Real> bin = *source;
    if (!reader.is_good(frame, value.channel)) scale = NAN;
    *target = {bin.real * scale, bin.imaginary * scale};
    if (reader.reports_frames(value)) reader.report_good_frames(value, reader.is_wholly_good(frame) ? 1 : 0);
  }
  gpu::await_earlier_kernels();
  gpu::end_batch_if_last(ending);
}

template <class Real>
class BinsOnGpu final : public gpu::Kernel {
 public:
  BinsOnGpu(const Bins& stage, const Chain& chain) : stage_(stage), chain_(chain) {}

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer& input) override {
    reader_ = SpectrumReader<Real>(workshop, input, stage_, chain_);
    return {};
  }

  void enqueue(const gpu::Launch& launch) const override {
    gpu::start_early_for(complex_rows<Real>, launch.frames * stage_.output.values(), launch, reader_,
                         chain_.find<Rows>()->format, launch.ending);
  }
  [[nodiscard]] bool can_end_batch() const override { return true; }

 private:
  const Bins& stage_;
  const Chain& chain_;
  SpectrumReader<Real> reader_;
};

const gpu::Registry::Entry<Bins, BinsOnGpu> bins_on_gpu;

}  // namespace
}  // namespace fftd::stages
