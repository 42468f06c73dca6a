// Packed samples to frames. One kernel unpacks, selects, corrects, windows, folds the taps, pads
// and counts flaws.
#include <bit>
#include <cub/block/block_reduce.cuh>

#include "gpu/batch_ends.cuh"
#include "stages/frames/frame_recipe.hpp"
#include "stages/frames/gpu_samples.cuh"

namespace fftd::stages {
namespace {

using gpu::BatchState;
using gpu::JobTable;
using gpu::kWarp;
using gpu::ShortTable;

constexpr unsigned kMeanThreads = 512;

/// One of a batch's frames, with what its job says of the input.
struct JobFrame {
  template <class Table>
  __device__ JobFrame(const Table& table, std::uint32_t batch_frame) : job(table.count - 1) {
    while (job > 0 && table.jobs[job].first_frame > batch_frame) --job;
    input = table.jobs[job].input;
    number = batch_frame - table.jobs[job].first_frame;
    repeated_samples = table.jobs[job].span.repeated_samples;
  }

  gpu::JobInput input;
  std::uint32_t job;
  /// It counts within the job.
  std::uint32_t number;
  std::uint32_t repeated_samples;
};

struct Unpacking : Packing {
  explicit Unpacking(const FrameRecipe& recipe)
      : Packing(recipe.frames.samples, recipe.shape.channels),
        hop(recipe.frames.hop),
        size(recipe.size),
        padded_size(recipe.shape.length),
        taps(recipe.taps),
        items(size * channels),
        tiles_per_frame((items + kTileItems - 1) / kTileItems),
        bias(zero_bias(recipe.frames.samples)),
        // At other sizes than powers of two, cuFFT may transform two real frames as one complex one, which
        // leaks a loud frame's rounding into a faint one. So those are given an imaginary part of zero.
        complex_frames(complex || !std::has_single_bit(padded_size)) {}

  /// Whole tiles of plain samples, with at most a window.
  [[nodiscard]] bool has_plain_frames() const {
    return is_plain() && taps == 1 && means == nullptr && padded_size == size && size % kTileItems == 0;
  }
  template <class Encoded>
  [[nodiscard]] __device__ Unpacking with_plain_frames() const {
    Unpacking plain = *this;
    plain.assume_plain<Encoded>();
    plain.taps = 1;
    plain.means = nullptr;
    plain.items = plain.size = plain.padded_size = tiles_per_frame * kTileItems;
    plain.complex_frames = true;
    return plain;
  }

  /// Where one of the input's items lies, counting them through all taps from the start of the frame.
  [[nodiscard]] __device__ std::uint64_t offset_of(const JobFrame& frame, std::uint32_t input_item) const {
    return frame.input.offset + (frame.number * hop * input_channels + input_item) * item_bytes;
  }

  [[nodiscard]] __device__ std::uint32_t input_item_of(std::uint32_t sample, std::uint32_t channel) const {
    return sample * input_channels + (selected != nullptr ? selected[channel] : channel);
  }

  BatchState* state = nullptr;
  /// These two are in the product's precision. Like all that follow, the weights are null where not needed.
  void* frames = nullptr;
  const void* weights = nullptr;
  /// Two for each channel of each frame.
  double* means = nullptr;
  std::uint64_t* spoiled = nullptr;
  std::uint64_t* spoiled_channels = nullptr;
  /// One count for each channel of each job.
  std::uint32_t* clipped = nullptr;

  std::uint64_t hop;
  std::uint32_t size, padded_size, taps;
  /// The selected items in one tap.
  std::uint32_t items;
  std::uint32_t tiles_per_frame;
  double bias;
  bool complex_frames;
};

/// Picks the selected channels' items out, a byte at a time. That is quick only if the input is on the
/// card.
template <class Encoded>
__device__ const std::uint8_t* gather(Tile<Encoded>& tile, const Unpacking& how, const JobFrame& frame,
                                      std::uint32_t first_item, std::uint32_t count) {
  auto* bytes = reinterpret_cast<std::byte*>(tile.pieces);
  __syncwarp();
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x % kWarp; i < count; i += kWarp) {
    const std::uint32_t item = first_item + i;
    const std::uint64_t offset =
        how.offset_of(frame, how.input_item_of(item / how.channels, item % how.channels));
#pragma unroll 1
    for (std::uint32_t at = 0; at < how.item_bytes; ++at)
      bytes[i * how.item_bytes + at] = frame.input.ring[(offset + at) & frame.input.mask];
  }
  __syncwarp();
  return reinterpret_cast<const std::uint8_t*>(tile.pieces);
}

/// One lane's item, summed over the taps.
template <class Real>
struct Item {
  Item() = default;
  __device__ Item(const Unpacking& how, std::uint32_t frame, std::uint32_t index)
      : sample(how.channels == 1 ? index : index / how.channels),
        series(frame * how.channels + index - sample * how.channels) {
    const double* means = how.means;
    bias.real = static_cast<Real>(means != nullptr ? -means[2 * series] : how.bias);
    bias.imaginary = static_cast<Real>(means != nullptr ? -means[2 * series + 1] : how.bias);
  }

  [[nodiscard]] __device__ Real weight_in(const Unpacking& how, std::uint32_t tap) const {
    return how.weights != nullptr ? static_cast<const Real*>(how.weights)[tap * how.size + sample] : 1;
  }

  /// Returns whether the sample is flawed. One that is not finite adds nothing.
  template <class Encoded>
  __device__ bool add(const Unpacking& how, const std::uint8_t* bytes, Real weight) {
    const auto real = decode<Real, Encoded>(bytes, 0, how.big_endian, how.sign_flip);
    const auto imaginary =
        how.complex ? decode<Real, Encoded>(bytes, 1, how.big_endian, how.sign_flip) : real;
    const bool flawed = real.flawed || imaginary.flawed;
    if (Encoded::kFloating && flawed) return true;
    sum.real += (real.value + bias.real) * weight;
    sum.imaginary += (imaginary.value + bias.imaginary) * weight;
    return flawed;
  }

  __device__ void store(const Unpacking& how) const {
    const std::uint32_t at = series * how.padded_size + sample;
    if (how.complex) {
      static_cast<Bin<Real>*>(how.frames)[at] = how.swap_iq ? Bin<Real>{sum.imaginary, sum.real} : sum;
    } else if (how.complex_frames) {
      static_cast<Bin<Real>*>(how.frames)[at] = {sum.real, 0};
    } else {
      static_cast<Real*>(how.frames)[at] = sum.real;
    }
  }

  std::uint32_t sample = 0;
  /// Counts every channel of every frame.
  std::uint32_t series = 0;
  Bin<Real> bias{};
  Bin<Real> sum{};
};

/// A float that is not finite spoils its frame, and a clipped integer is counted.
template <class Encoded>
__device__ __forceinline__ void note_flaw(const gpu::TableHeader& table, const Unpacking& how,
                                          std::uint32_t job, std::uint32_t batch_frame,
                                          std::uint32_t series) {
  if constexpr (Encoded::kFloating) {
    if (how.spoiled != nullptr) how.spoiled[batch_frame] = table.sequence;
    if (how.spoiled_channels != nullptr) how.spoiled_channels[series] = table.sequence;
  } else {
    count_clipped(how.clipped + job * how.channels, series - batch_frame * how.channels);
    how.state->has_clipped[job] = 1;
  }
}

template <class Real, class Encoded, class Table>
__device__ __forceinline__ void unpack_tile(const Table& table, const Unpacking& how,
                                            std::uint32_t batch_frame, std::uint32_t first_item,
                                            Tile<Encoded>& tile) {
  const unsigned lane = threadIdx.x % kWarp;
  const JobFrame frame =
      table.is_whole() ? JobFrame(table, batch_frame) : JobFrame(how.state->table, batch_frame);
  const std::uint32_t count =
      how.items % kTileItems == 0 ? kTileItems : min(kTileItems, how.items - first_item);
  const std::uint32_t first_new =
      first_new_sample(frame.number, frame.repeated_samples, how.size * how.taps, how.hop);

  Item<Real> items[kItemsPerLane];
#pragma unroll
  for (unsigned i = 0; i < kItemsPerLane; ++i) {
    items[i] = Item<Real>(how, batch_frame, first_item + min(i * kWarp + lane, count - 1));
  }
  for (std::uint32_t tap = 0; tap < how.taps; ++tap) {
    // The weights are on their way while the samples are.
    Real weights[kItemsPerLane];
#pragma unroll
    for (unsigned i = 0; i < kItemsPerLane; ++i) weights[i] = items[i].weight_in(how, tap);
    const std::uint32_t first = tap * how.items + first_item;
    const std::uint8_t* bytes =
        how.selected != nullptr ? gather(tile, how, frame, first, count)
                                : tile.load(frame.input, how.offset_of(frame, first), count * how.item_bytes);
    unsigned flawed = 0;
#pragma unroll
    for (unsigned i = 0; i < kItemsPerLane; ++i) {
      const unsigned place = i * kWarp + lane;
      if (place < count && items[i].template add<Encoded>(how, bytes + place * how.item_bytes, weights[i]))
        flawed |= 1U << i;
    }
    if (flawed == 0) continue;
#pragma unroll
    for (unsigned i = 0; i < kItemsPerLane; ++i) {
      if ((flawed >> i & 1U) != 0 && (Encoded::kFloating || tap * how.size + items[i].sample >= first_new))
        note_flaw<Encoded>(table, how, frame.job, batch_frame, items[i].series);
    }
  }
#pragma unroll
  for (unsigned i = 0; i < kItemsPerLane; ++i) {
    if (i * kWarp + lane < count) items[i].store(how);
  }
}

/// Other plans use the same scratch, so the zeros are written for every batch.
template <class Real>
__device__ void pad_frames(const gpu::TableHeader& table, const Unpacking& how) {
  const std::uint32_t components = how.complex_frames ? 2 : 1;
  const std::uint32_t zeros = (how.padded_size - how.size) * components;
#pragma unroll 1
  for (std::uint32_t index = gpu::thread_index(); index < table.frames * how.channels * zeros;
       index += gpu::thread_count()) {
    static_cast<Real*>(
        how.frames)[(index / zeros * how.padded_size + how.size) * components + index % zeros] = 0;
  }
}

template <class Real, class Encoded, class Table>
__device__ __forceinline__ void unpack_batch(const Table& table, const Unpacking& how) {
  __shared__ Tile<Encoded> tiles[kMostWarps];
  for (std::uint32_t tile = gpu::thread_index() / kWarp; tile < table.frames * how.tiles_per_frame;
       tile += gpu::thread_count() / kWarp) {
    unpack_tile<Real>(table, how, tile / how.tiles_per_frame, tile % how.tiles_per_frame * kTileItems,
                      tiles[threadIdx.x / kWarp]);
  }
  if (how.padded_size > how.size) pad_frames<Real>(table, how);
}

template <class Real, class Encoded>
__global__ void __launch_bounds__(kMostWarps* kWarp)
    unpack(const __grid_constant__ ShortTable table, const __grid_constant__ Unpacking how) {
  unpack_batch<Real, Encoded>(table, how);
  gpu::leave_for_later_kernels(table, *how.state);
}

template <class Real, class Encoded>
__global__ void __launch_bounds__(kMostWarps* kWarp)
    unpack_plain(const __grid_constant__ ShortTable table, const __grid_constant__ Unpacking how) {
  unpack_batch<Real, Encoded>(table, how.with_plain_frames<Encoded>());
  gpu::leave_for_later_kernels(table, *how.state);
}

/// A block takes one component of one channel of one frame.
template <class Encoded>
__device__ void average_batch(const JobTable& table, const Unpacking& how) {
  using Reduce = cub::BlockReduce<double, kMeanThreads>;
  __shared__ Reduce::TempStorage reducing;
  const std::uint32_t samples = how.size * how.taps;
  for (std::uint32_t mean = blockIdx.x; mean < 2 * table.frames * how.channels; mean += gridDim.x) {
    if (mean % 2 == 1 && !how.complex) continue;
    const JobFrame frame(table, mean / 2 / how.channels);
    const std::uint64_t first = how.offset_of(frame, how.input_item_of(0, mean / 2 % how.channels));
    double sum = 0;
#pragma unroll 4
    for (std::uint32_t sample = threadIdx.x; sample < samples; sample += kMeanThreads) {
      const std::uint64_t at = first + std::uint64_t{sample} * how.input_channels * how.item_bytes;
      const auto component =
          decode_in_ring<double, Encoded>(frame.input, at, mean % 2, how.big_endian, how.sign_flip);
      if (!Encoded::kFloating || !component.flawed) sum += component.value;
    }
    sum = Reduce(reducing).Sum(sum);
    if (threadIdx.x == 0) how.means[mean] = sum / samples;
    __syncthreads();
  }
}

template <class Encoded>
__global__ void __launch_bounds__(kMeanThreads)
    average_frames(const __grid_constant__ JobTable table, const __grid_constant__ Unpacking how) {
  average_batch<Encoded>(table, how);
}

// After a filter, which has left the table with its signal as the job's input.

template <class Real>
__global__ void __launch_bounds__(kMeanThreads) average_signal(const __grid_constant__ Unpacking how) {
  average_batch<Encoding<8 * sizeof(Real), true>>(how.state->table, how);
}

template <class Real>
__global__ void __launch_bounds__(kMostWarps* kWarp) unpack_signal(const __grid_constant__ Unpacking how) {
  unpack_batch<Real, Encoding<8 * sizeof(Real), true>>(how.state->table, how);
}

template <class Real>
class FramesOnGpu final : public gpu::Kernel {
 public:
  FramesOnGpu(const Frames& stage, const Chain& chain) : recipe_(stage, chain), how_(recipe_) {}

  /// Taps read each sample many times.
  void limit(gpu::BatchLimits& limits) const override {
    constexpr std::uint64_t kMostSampleReads = 1U << 25U;
    limits.frames = std::min(limits.frames, kMostSampleReads / recipe_.frame_samples() / how_.channels);
  }

  gpu::Buffer prepare(gpu::Workshop& workshop, const gpu::Buffer&) override {
    const Shape& shape = recipe_.shape;
    const std::uint64_t series = std::uint64_t{workshop.max_frames()} * shape.channels;
    how_.state = workshop.place().state;
    how_.frames = workshop.scratch<Real>("frames", series * shape.length * (how_.complex_frames ? 2 : 1));
    how_.clipped = workshop.clipped();
    if (recipe_.window != nullptr) {
      const std::vector<double> weights = recipe_.window->weights();
      how_.weights = workshop.constant<Real>(std::vector<Real>(weights.begin(), weights.end()));
    }
    if (recipe_.select != nullptr) how_.selected = workshop.constant<std::uint32_t>(recipe_.select->channels);
    if (recipe_.frames.remove_dc) how_.means = workshop.scratch<double>("means", 2 * series);
    how_.spoiled = workshop.spoiled_frames();
    how_.spoiled_channels = workshop.spoiled_channels();
    return {.values = how_.frames,
            .stride = shape.length,
            .complex = how_.complex_frames,
            .spoiled = how_.spoiled,
            .spoiled_channels = how_.spoiled_channels};
  }

  [[nodiscard]] bool needs_input_on_card() const override {
    return recipe_.frames.remove_dc || recipe_.select != nullptr;
  }

  /// A frame's mean must be known before its first sample is weighted.
  void enqueue_ahead(const gpu::Launch& launch, JobTable& table, Job&) const override {
    if (!recipe_.frames.remove_dc || recipe_.frames.input.is_signal) return;
    const auto kernel =
        visit_encoding(recipe_.format(), []<class Encoded>(Encoded) { return &average_frames<Encoded>; });
    gpu::start(kernel, grid_of_means(kernel, launch), launch, table, how_);
  }

  void enqueue(const gpu::Launch& launch) const override {
    if (recipe_.frames.input.is_signal) {
      if (recipe_.frames.remove_dc)
        gpu::start(average_signal<Real>, grid_of_means(average_signal<Real>, launch), launch, how_);
      gpu::start(unpack_signal<Real>, grid_of_tiles(unpack_signal<Real>, launch), launch, how_);
      return;
    }
    const auto kernel = visit_encoding(recipe_.format(), [this]<class Encoded>(Encoded) {
      return how_.has_plain_frames() ? &unpack_plain<Real, Encoded> : &unpack<Real, Encoded>;
    });
    gpu::start(kernel, grid_of_tiles(kernel, launch), launch, ShortTable{}, how_);
  }

 private:
  template <class Function>
  [[nodiscard]] gpu::Grid grid_of_means(Function kernel, const gpu::Launch& launch) const {
    return {gpu::blocks_for(kernel, kMeanThreads, 2 * launch.frames * how_.channels, launch), kMeanThreads};
  }

  template <class Function>
  [[nodiscard]] gpu::Grid grid_of_tiles(Function kernel, const gpu::Launch& launch) const {
    const std::uint64_t tiles = (recipe_.shape.values() + kTileItems - 1) / kTileItems;
    return gpu::grid_for(kernel, launch.frames * tiles * kWarp, launch, kMostWarps * kWarp);
  }

  const FrameRecipe recipe_;
  Unpacking how_;
};

const gpu::Registry::Entry<Frames, FramesOnGpu> frames_on_gpu;

}  // namespace
}  // namespace fftd::stages
