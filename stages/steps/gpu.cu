// The user's steps on the card, and the kernels that bring them their input and take their output.
#include "stages/frames/gpu_samples.cuh"
#include "stages/frames/stage.hpp"
#include "stages/rows/gpu_rows.cuh"
#include "stages/select/stage.hpp"
#include "stages/steps/gpu_steps.cuh"

namespace fftd::stages {
namespace {

using gpu::kWarp;

/// These kernels start anew for each job, which must not wait while CUDA works out their best grid.
gpu::Grid plain_grid(std::uint64_t work_items, const gpu::Launch& launch) {
  constexpr unsigned kThreads = 4 * kWarp;
  constexpr std::uint64_t kBlocksOnMultiprocessor = 8;
  static_assert(kThreads <= kMostWarps * kWarp);
  const std::uint64_t blocks = std::clamp<std::uint64_t>((work_items + kThreads - 1) / kThreads, 1,
                                                         kBlocksOnMultiprocessor * launch.multiprocessors);
  return {static_cast<unsigned>(blocks), kThreads};
}

/// An item is one sample of one selected channel. Samples count from the start of the job's input.
template <class Real>
struct Decoding : Packing {
  /// Whether no earlier job held the sample, and a frame reads it.
  [[nodiscard]] __device__ bool is_counted(std::uint64_t sample) const {
    return sample >= repeated_samples && (sample + missing_history) % hop < reach;
  }

  // For each job.
  gpu::JobInput input{};
  std::uint32_t first_sample = 0;
  std::uint32_t items = 0;
  std::uint32_t repeated_samples = 0;
  std::uint64_t missing_history = 0;

  Real* decoded = nullptr;
  gpu::BatchState* state = nullptr;
  std::uint32_t* clipped = nullptr;
  std::uint64_t hop = 0;
  /// The samples that one frame reads.
  std::uint64_t reach = 0;
  Real bias = 0;
};

template <class Real, class Encoded, bool kPlain>
__global__ void __launch_bounds__(kMostWarps* kWarp)
    decode_samples(const __grid_constant__ Decoding<Real> given) {
  Decoding<Real> how = given;
  if (kPlain) how.template assume_plain<Encoded>();
  __shared__ Tile<Encoded> tiles[kMostWarps];
  const std::uint64_t start =
      how.input.offset + std::uint64_t{how.first_sample} * how.input_channels * how.item_bytes;
  for (std::uint32_t first = gpu::thread_index() / kWarp * kTileItems; first < how.items;
       first += gpu::thread_count() / kWarp * kTileItems) {
    const std::uint32_t count = min(kTileItems, how.items - first);
    const std::uint8_t* bytes = nullptr;
    if (how.selected == nullptr) {
      bytes = tiles[threadIdx.x / kWarp].load(how.input, start + std::uint64_t{first} * how.item_bytes,
                                              count * how.item_bytes);
    }
    for (std::uint32_t at = threadIdx.x % kWarp; at < count; at += kWarp) {
      const std::uint32_t item = first + at;
      const std::uint32_t sample = item / how.channels;
      const std::uint32_t channel = item - sample * how.channels;
      const auto component = [&](std::uint32_t number) {
        if (bytes != nullptr)
          return decode<Real, Encoded>(bytes + at * how.item_bytes, number, how.big_endian, how.sign_flip);
        const std::uint64_t input_item = std::uint64_t{sample} * how.input_channels + how.selected[channel];
        return decode_in_ring<Real, Encoded>(how.input, start + input_item * how.item_bytes, number,
                                             how.big_endian, how.sign_flip);
      };
      const Decoded<Real> real = component(0);
      const Decoded<Real> imaginary = how.complex ? component(1) : real;
      if (!Encoded::kFloating && (real.flawed || imaginary.flawed) &&
          how.is_counted(how.first_sample + sample)) {
        count_clipped(how.clipped, channel);
        how.state->has_clipped[0] = 1;
      }
      const Bin<Real> value{real.value + how.bias, imaginary.value + how.bias};
      if (how.complex) {
        reinterpret_cast<Bin<Real>*>(how.decoded)[item] =
            how.swap_iq ? Bin<Real>{value.imaginary, value.real} : value;
      } else {
        how.decoded[item] = value.real;
      }
    }
  }
}

template <class Real>
class SampleStepsOnGpu final : public StepsOnGpu {
 public:
  SampleStepsOnGpu(const SampleSteps& stage, const Chain& chain)
      : StepsOnGpu(stage, chain),
        stage_(stage),
        framing_(chain.framing),
        sample_bytes_(chain.samples.sample_bytes()),
        tail_bytes_(stage.samples_kept(framing_) * sample_bytes_) {}

  void limit(gpu::BatchLimits& limits) const override { limit_to(limits, static_cast<double>(framing_.hop)); }
  [[nodiscard]] bool needs_input_on_card() const override { return chain_.find<Select>() != nullptr; }

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer&) override {
    const std::uint64_t most_samples = framing_.history + framing_.span_samples(workshop.max_frames());
    open(workshop, most_samples);
    made_ = tail_bytes_ > 0 ? workshop.own<std::byte>(most_samples * sample_bytes_ + gpu::kPieceBytes)
                            : last_output();
    tail_at_ = workshop.state(tail_bytes_);
    const InputSettings& samples = stage_.samples;
    const auto* select = chain_.find<Select>();
    how_ = {Packing(samples, stage_.input.channels)};
    how_.decoded = reinterpret_cast<Real*>(room());
    how_.state = workshop.place().state;
    how_.selected = select != nullptr ? workshop.constant<std::uint32_t>(select->channels) : nullptr;
    how_.clipped = workshop.clipped();
    how_.hop = framing_.hop;
    how_.reach = framing_.history + framing_.frame_samples;
    how_.bias = static_cast<Real>(zero_bias(samples));
    kernel_ = visit_encoding(samples.format, [this]<class Encoded>(Encoded) {
      return how_.is_plain() ? &decode_samples<Real, Encoded, true> : &decode_samples<Real, Encoded, false>;
    });
    load(kernel_);
    return {};
  }

  void enqueue_ahead(const gpu::Launch& launch, gpu::JobTable& table, Job& job) const override {
    const std::uint64_t samples = samples_in_job(framing_, job);
    if (samples == 0) return;
    const std::uint64_t seen = samples_seen_before(stage_, job);
    Decoding<Real> how = how_;
    how.input = std::exchange(entry_in(table).input, {made_});
    how.first_sample = seen;
    how.items = (samples - seen) * how.channels;
    how.repeated_samples = job.repeated_samples;
    how.missing_history = framing_.history - job.filter.lead;
    const std::uint64_t warps = (how.items + kTileItems - 1) / kTileItems;
    gpu::start(kernel_, plain_grid(warps * kWarp, launch), launch, how);

    const OpenSteps::Made made =
        run({room(), samples - seen, job.filter.sample_index - job.filter.lead + seen, follows_break(job),
             job.filter.tuning, state_in(table)},
            samples - seen, launch, job);
    if (tail_bytes_ == 0) return;
    std::byte* tail_end = entry_in(table).state + tail_at_ + tail_bytes_;
    const std::uint64_t seen_bytes = seen * sample_bytes_;
    const std::uint64_t all_bytes = samples * sample_bytes_;
    const std::uint64_t kept_bytes = std::min(tail_bytes_, all_bytes);
    copy_on_card(made_, tail_end - seen_bytes, seen_bytes, launch);
    copy_on_card(made_ + seen_bytes, made.values, all_bytes - seen_bytes, launch);
    copy_on_card(tail_end - kept_bytes, made_ + all_bytes - kept_bytes, kept_bytes, launch);
  }

  void enqueue(const gpu::Launch&) const override {}

 private:
  const SampleSteps& stage_;
  const Framing& framing_;
  /// Of what the steps make.
  const std::uint64_t sample_bytes_;
  /// Each stream keeps the end of what the steps made of its last job.
  const std::uint64_t tail_bytes_;
  std::uint64_t tail_at_ = 0;
  void (*kernel_)(Decoding<Real>) = nullptr;
  Decoding<Real> how_;
  /// What the later kernels take for the job's samples.
  std::byte* made_ = nullptr;
};

/// Lays the spectra out densely, with zeros for those that are not finite.
template <class Real>
__global__ void gather_spectra(const __grid_constant__ SpectrumReader<Real> reader, Bin<Real>* gathered) {
  const std::uint32_t bins = reader.spectrum.bins;
  for (std::uint32_t index = gpu::thread_index();
       index < reader.place.table().frames * reader.channels * bins; index += gpu::thread_count()) {
    const std::uint32_t series = index / bins;
    gathered[index] = reader.is_good(series / reader.channels, series % reader.channels)
                          ? reader.spectra[series * reader.stride + index % bins]
                          : Bin<Real>{};
  }
}

template <class Real>
class BinStepsOnGpu final : public StepsOnGpu {
 public:
  BinStepsOnGpu(const BinSteps& stage, const Chain& chain) : StepsOnGpu(stage, chain), stage_(stage) {}

  void limit(gpu::BatchLimits& limits) const override { limit_to(limits, 1); }
  [[nodiscard]] bool starts_graph() const override { return true; }

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer& input) override {
    open(workshop, workshop.max_frames());
    load(gather_spectra<Real>);
    reader_ = SpectrumReader<Real>(workshop, input, stage_, chain_);
    gpu::Buffer output = input;
    output.values = last_output();
    output.stride = stage_.output.length;
    return output;
  }

  void enqueue_ahead(const gpu::Launch& launch, gpu::JobTable& table, Job& job) const override {
    const Part& part = part_of(job);
    const std::uint32_t frames = part.span.frames;
    if (frames == 0) return;
    const void* spectra = reader_.spectra;
    if (reader_.spoiled != nullptr || reader_.stride != stage_.input.length) {
      spectra = room();
      gpu::start(gather_spectra<Real>, plain_grid(frames * stage_.input.values(), launch), launch, reader_,
                 reinterpret_cast<Bin<Real>*>(room()));
    }
    run({spectra, frames, job.filter.sample_index, part.frames_follow_break, part.tuning, state_in(table)},
        frames * chain_.framing.hop, launch, job);
  }

  void enqueue(const gpu::Launch&) const override {}

 private:
  const BinSteps& stage_;
  SpectrumReader<Real> reader_;
};

template <class Real>
struct Levelling {
  // For each job.
  gpu::DeviceJob job{};
  std::uint32_t length = 0;

  const Real* rows = nullptr;
  LevelSink<Real> sink;
  /// The good frames in each channel of each row, as they came and for later kernels. The latter may be null.
  const std::uint64_t* frames_in = nullptr;
  std::uint64_t* frames_out = nullptr;
  std::uint32_t channels_in = 0;
};

/// Turns the rows that steps have made into levels, for `db` and `detect`.
template <class Real>
__global__ void level_rows(const __grid_constant__ Levelling<Real> how) {
  const std::uint32_t channels = how.sink.shape.channels;
  for (std::uint32_t index = gpu::thread_index(); index < how.job.span.rows * channels * how.length;
       index += gpu::thread_count()) {
    const gpu::RowValue value(how.job, index, how.length, channels);
    const std::uint32_t column = (value.place + how.sink.format.first_column) % how.length;
    how.sink.put(value, how.length, how.rows[index - value.place + column]);
    if (how.frames_out != nullptr && value.place == 0) {
      how.frames_out[value.row * channels + value.channel] =
          how.frames_in[value.row * how.channels_in + min(value.channel, how.channels_in - 1)];
    }
  }
}

template <class Real>
class RowStepsOnGpu final : public StepsOnGpu {
 public:
  RowStepsOnGpu(const RowSteps& stage, const Chain& chain) : StepsOnGpu(stage, chain), stage_(stage) {}

  void limit(gpu::BatchLimits& limits) const override {
    limit_to(limits, 1 / static_cast<double>(chain_.framing.average));
  }
  [[nodiscard]] bool starts_graph() const override { return true; }

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer& input) override {
    open(workshop, workshop.max_rows());
    if (!stage_.makes_levels()) return {};
    load(level_rows<Real>);
    how_.rows = reinterpret_cast<const Real*>(last_output());
    how_.sink = LevelSink<Real>(workshop, stage_, chain_);
    how_.frames_in = input.row_frames;
    how_.channels_in = stage_.input.channels;
    if (how_.sink.levels != nullptr)
      how_.frames_out =
          workshop.own<std::uint64_t>(std::uint64_t{workshop.max_rows()} * stage_.output.channels);
    return {.values = how_.sink.levels, .row_frames = how_.frames_out};
  }

  void amend(gpu::JobTable& table) const override {
    how_.job = entry_in(table);
    entry_in(table).output = room();
  }

  void enqueue_ahead(const gpu::Launch& launch, gpu::JobTable& table, Job& job) const override {
    const Part& part = part_of(job);
    const std::uint32_t rows = part.span.rows;
    if (rows == 0) return;
    const OpenSteps::Made made =
        run({room(), rows, part.row_index, part.rows_follow_break, part.tuning, state_in(table)},
            samples_in_rows(chain_.framing, part.span), launch, job);
    if (!stage_.makes_levels())
      return copy_on_card(how_.job.output, made.values, rows * part.row_bytes, launch);
    how_.length = made.shape.length;
    const std::uint64_t values = std::uint64_t{rows} * made.shape.channels * how_.length;
    gpu::start(level_rows<Real>, plain_grid(values, launch), launch, how_);
  }

  void enqueue(const gpu::Launch&) const override {}

 private:
  const RowSteps& stage_;
  mutable Levelling<Real> how_;
};

const gpu::Registry::Entry<SampleSteps, SampleStepsOnGpu> sample_steps_on_gpu;
const gpu::Registry::Entry<BinSteps, BinStepsOnGpu> bin_steps_on_gpu;
const gpu::Registry::Entry<RowSteps, RowStepsOnGpu> row_steps_on_gpu;

}  // namespace
}  // namespace fftd::stages
