#include "gpu/graph.hpp"
#include "stages/fft/gpu_transforms.hpp"
#include "stages/filter/gpu_convolution.cuh"
#include "stages/frames/stage.hpp"
#include "stages/select/stage.hpp"

namespace fftd::stages {
namespace {

template <class Real>
class FilterOnGpu final : public gpu::Kernel {
 public:
  FilterOnGpu(const Filter& stage, const Chain& chain)
      : stage_(stage), chain_(chain), layout_(stage.polyphase), framing_(chain.framing) {}

  ~FilterOnGpu() override {
    if (device_ == nullptr) return;
    const auto lock = device_->setting_up();
    const gpu::Device::ShareLock share(*device_);
    transform_weights_.reset();
  }

  void limit(gpu::BatchLimits& limits) const override {
    const std::uint64_t values = std::max(stage_.input.channels * layout_.phases, stage_.output.channels);
    const std::uint64_t frame_bytes = framing_.hop / layout_.decimation * values * sizeof(Bin<Real>);
    limits.frames = std::min(
        limits.frames, std::max<std::uint64_t>(limits.scratch_bytes / frame_bytes, framing_.block_frames));
    limits.jobs = 1;
  }

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer&) override {
    const auto* select = selection_to_make(chain_);
    const bool complex = stage_.output.kind == ValueKind::complex;
    const std::uint64_t values = framing_.span_values(workshop.max_frames()) * stage_.output.channels;
    // `frames` reads a whole piece at the end.
    auto* signal =
        workshop.scratch<std::byte>("signal", values * (complex ? 2 : 1) * sizeof(Real) + gpu::kPieceBytes);
    dealing_ = Dealing<Real>{
        .state = workshop.place().state,
        .selected = select != nullptr ? workshop.constant<std::uint32_t>(select->channels) : nullptr,
        .clipped = workshop.clipped(),
        .signal = {signal, stage_.output.channels, complex},
        .framing = framing_,
        .layout = layout_,
        .format = stage_.samples.format,
        .channels = stage_.input.channels,
        .item_bytes = stage_.samples.format.bytes(),
        .sign_flip = sign_flip_of(stage_.samples.format),
        .bias = static_cast<Real>(zero_bias(stage_.samples)),
        .swap_iq = stage_.samples.swap_iq};
    dealing_.framing.sample_bytes = stage_.samples.sample_bytes();
    if (stage_.convolves()) prepare_convolution(workshop);
    return {.values = signal, .complex = complex};
  }

  [[nodiscard]] bool needs_input_on_card() const override { return true; }

  /// The weights are made for the first job, and again after a retune.
  void enqueue_ahead(const gpu::Launch& launch, gpu::JobTable& table, Job&) const override {
    const Tuning tuning = stage_.tune ? table.filter.tuning : Tuning{};
    if (!stage_.convolves() || std::exchange(tuning_, tuning) == tuning) return;
    gpu::start_for(tune_weights<Real>, layout_.frequencies * layout_.block_bins(), launch, how_, tuning);
    transform_weights_->launch(launch.cuda_stream);
  }

  void enqueue(const gpu::Launch& launch) const override {
    const std::uint32_t series = series_in(launch.frames);
    const auto read = visit_encoding(stage_.samples.format,
                                     []<class Encoded>(Encoded) { return &read_samples<Real, Encoded>; });
    gpu::start_for(read, series * layout_.block_bins(), launch, gpu::ShortTable{}, dealing_);
    if (!stage_.convolves()) return;

    const std::uint64_t sums = std::uint64_t{series} * layout_.frequencies * layout_.length;
    transforms_.enqueue(series * layout_.phases, dealing_.phases, dealing_.phases, Direction::forward,
                        launch.cuda_stream);
    constexpr std::uint32_t kTile = 4;
    const bool in_tiles = layout_.frequencies >= kTile;
    const auto sum = in_tiles ? sum_phases<Real, kTile> : sum_phases<Real, 1>;
    gpu::start(sum, gpu::grid_for(sum, how_.parts() * sums / (in_tiles ? kTile : 1), launch, kSummingThreads),
               launch, how_);
    if (how_.parts() > 1) gpu::start_for(sum_parts<Real>, sums, launch, how_);
    transforms_.enqueue(series * layout_.frequencies, how_.sums, how_.sums, Direction::inverse,
                        launch.cuda_stream);
    gpu::start_for(join_blocks<Real>, sums, launch, how_);
  }

 private:
  [[nodiscard]] std::uint32_t series_in(std::uint32_t frames) const {
    return layout_.blocks_for(framing_.span_values(frames)) * stage_.input.channels;
  }

  void prepare_convolution(gpu::Workshop& workshop) {
    const std::uint64_t series = series_in(workshop.max_frames());
    dealing_.phases = workshop.scratch<Bin<Real>>("phases", series * layout_.block_bins());
    how_ = Convolving<Real>{.state = dealing_.state,
                            .taps = workshop.constant<Bin<double>>(stage_.weights()),
                            .tune = stage_.tune ? workshop.constant(stage_.tune->real()) : nullptr,
                            .oscillators = workshop.own<Oscillator>(layout_.frequencies),
                            .weights = workshop.own<Bin<Real>>(layout_.frequencies * layout_.block_bins()),
                            .spectra = dealing_.phases,
                            .signal = dealing_.signal,
                            .framing = framing_,
                            .layout = layout_,
                            .channels = stage_.input.channels};
    how_.sums =
        workshop.scratch<Bin<Real>>("sums", how_.parts() * series * layout_.frequencies * layout_.length);

    const CufftShape shape = complex_shape<Real>(layout_.length);
    for (std::uint32_t frames = workshop.least_frames(); frames <= workshop.max_frames(); frames *= 2) {
      transforms_.plan(workshop, shape, series_in(frames) * layout_.phases);
      transforms_.plan(workshop, shape, series_in(frames) * layout_.frequencies);
    }
    transforms_.plan(workshop, shape, layout_.frequencies * layout_.phases);
    device_ = &workshop.device();
    const auto lock = device_->setting_up();
    const gpu::Device::ShareLock share(*device_);
    transform_weights_.emplace(*device_, [&](cudaStream_t cuda_stream) {
      transforms_.enqueue(layout_.frequencies * layout_.phases, how_.weights, how_.weights,
                          Direction::forward, cuda_stream);
    });
  }

  const Filter& stage_;
  const Chain& chain_;
  const Polyphase& layout_;
  const Framing& framing_;
  Dealing<Real> dealing_;
  Convolving<Real> how_;
  GpuTransforms transforms_;
  gpu::Device* device_ = nullptr;
  std::optional<gpu::Graph> transform_weights_;
  /// What the weights were last made for. Only the data thread uses it.
  mutable std::optional<Tuning> tuning_;
};

const gpu::Registry::Entry<Filter, FilterOnGpu> filter_on_gpu;

}  // namespace
}  // namespace fftd::stages
