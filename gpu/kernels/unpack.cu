// Packed samples to frames. One kernel unpacks, corrects, windows, folds the taps and counts flaws.
#include <cub/block/block_reduce.cuh>

#include "gpu/kernels/grid.cuh"
#include "pipeline/stages/decode.hpp"
#include "pipeline/stages/front_end.hpp"

namespace fftd::gpu {
namespace {

/// An item is one sample of one channel, and a tile is the items that a warp takes at once.
constexpr unsigned kItemsPerLane = 4;
constexpr unsigned kTileItems = kWarp * kItemsPerLane;
/// Their tiles must fit in shared memory.
constexpr unsigned kMostWarps = 8;
constexpr unsigned kMeanThreads = 512;

struct Unpacking {
  Unpacking(const Transform& transform, const Launch& launch)
      : memory(launch.memory),
        hop(transform.hop),
        size(transform.size),
        taps(transform.taps),
        channels(transform.channels),
        item_bytes(transform.format.bytes()),
        items(size * channels),
        tiles_per_frame((items + kTileItems - 1) / kTileItems),
        sign_flip(sign_flip_of(transform.format)),
        bias(zero_bias(transform)),
        complex(transform.format.complex),
        complex_frames(transforms_as_complex(transform)),
        big_endian(transform.format.big_endian),
        swap_iq(transform.front_end.swap_iq) {}

  /// Of an item in one of the job's frames, counted through all taps.
  [[nodiscard]] __device__ std::uint64_t offset_of(const DeviceJob& job, std::uint32_t frame,
                                                   std::uint32_t item) const {
    return job.input.offset + (frame * hop * channels + item) * item_bytes;
  }

  PlanMemory memory;
  std::uint64_t hop;
  std::uint32_t size, taps, channels, item_bytes;
  /// In one tap.
  std::uint32_t items;
  std::uint32_t tiles_per_frame, sign_flip;
  double bias;
  bool complex, complex_frames, big_endian, swap_iq;
};

/// A warp's copy of its input. Over the bus, only wide and aligned loads that all start at once are quick.
template <class Encoded>
struct Tile {
  static constexpr unsigned kRounds = kTileItems * 2 * Encoded::kBytes / kPieceBytes / kWarp + 1;

  __device__ const std::uint8_t* load(const JobInput& input, std::uint64_t offset, std::uint32_t bytes) {
    const unsigned lane = threadIdx.x % kWarp;
    const std::uint32_t lead = offset % kPieceBytes;
    uint4 loaded[kRounds] = {};
#pragma unroll
    for (unsigned round = 0; round < kRounds; ++round) {
      const std::uint32_t at = (round * kWarp + lane) * kPieceBytes;
      if (at >= lead + bytes) continue;
      loaded[round] = *reinterpret_cast<const uint4*>(input.ring + ((offset - lead + at) & input.mask));
    }
    __syncwarp();
#pragma unroll
    for (unsigned round = 0; round < kRounds; ++round) pieces[round * kWarp + lane] = loaded[round];
    __syncwarp();
    return reinterpret_cast<const std::uint8_t*>(pieces) + lead;
  }

  uint4 pieces[kRounds * kWarp];
};

/// One lane's item, summed over the taps.
template <class Real>
struct Item {
  Item() = default;
  __device__ Item(const Unpacking& how, std::uint32_t frame, std::uint32_t index)
      : sample(how.channels == 1 ? index : index / how.channels),
        series(frame * how.channels + index - sample * how.channels) {
    const double* means = how.memory.means;
    bias.real = static_cast<Real>(means != nullptr ? -means[2 * series] : how.bias);
    bias.imaginary = static_cast<Real>(means != nullptr ? -means[2 * series + 1] : how.bias);
  }

  /// Returns whether the sample is flawed. One that is not finite adds nothing.
  template <class Encoded>
  __device__ bool add(const Unpacking& how, const std::uint8_t* bytes, std::uint32_t tap) {
    const auto* weights = static_cast<const Real*>(how.memory.weights);
    const Real weight = weights != nullptr ? weights[tap * how.size + sample] : 1;
    const auto real = decode<Real, Encoded>(bytes, how.big_endian, how.sign_flip);
    const auto imaginary =
        how.complex ? decode<Real, Encoded>(bytes + Encoded::kBytes, how.big_endian, how.sign_flip) : real;
    const bool flawed = real.flawed || imaginary.flawed;
    if (Encoded::kFloating && flawed) return true;
    sum.real += (real.value + bias.real) * weight;
    sum.imaginary += (imaginary.value + bias.imaginary) * weight;
    return flawed;
  }

  __device__ void store(const Unpacking& how) const {
    const std::uint32_t at = series * how.size + sample;
    if (how.complex) {
      static_cast<Bin<Real>*>(how.memory.frames)[at] = how.swap_iq ? Bin<Real>{sum.imaginary, sum.real} : sum;
    } else if (how.complex_frames) {
      static_cast<Bin<Real>*>(how.memory.frames)[at] = {sum.real, 0};
    } else {
      static_cast<Real*>(how.memory.frames)[at] = sum.real;
    }
  }

  std::uint32_t sample = 0;
  /// Counts every channel of every frame.
  std::uint32_t series = 0;
  Bin<Real> bias{};
  Bin<Real> sum{};
};

template <class Real, class Encoded>
__device__ void unpack_tile(const JobTable& table, const Unpacking& how, std::uint32_t batch_frame,
                            std::uint32_t first_item, Tile<Encoded>& tile) {
  const unsigned lane = threadIdx.x % kWarp;
  const std::uint32_t job_index = table.job_with(&DeviceJob::first_frame, batch_frame);
  const DeviceJob& job = table.jobs[job_index];
  const std::uint32_t frame = batch_frame - job.first_frame;
  const std::uint32_t count = min(kTileItems, how.items - first_item);
  const std::uint32_t first_new = job.span.first_new_sample(frame, how.size * how.taps, how.hop);

  Item<Real> items[kItemsPerLane];
#pragma unroll
  for (unsigned i = 0; i < kItemsPerLane; ++i) {
    items[i] = Item<Real>(how, batch_frame, first_item + min(i * kWarp + lane, count - 1));
  }
  unsigned flaws = 0;
  for (std::uint32_t tap = 0; tap < how.taps; ++tap) {
    const std::uint8_t* bytes =
        tile.load(job.input, how.offset_of(job, frame, tap * how.items + first_item), count * how.item_bytes);
#pragma unroll
    for (unsigned i = 0; i < kItemsPerLane; ++i) {
      if (i * kWarp + lane >= count) continue;
      const bool flawed =
          items[i].template add<Encoded>(how, bytes + (i * kWarp + lane) * how.item_bytes, tap);
      if (flawed && (Encoded::kFloating || tap * how.size + items[i].sample >= first_new)) ++flaws;
    }
  }
#pragma unroll
  for (unsigned i = 0; i < kItemsPerLane; ++i) {
    if (i * kWarp + lane < count) items[i].store(how);
  }

  if (flaws == 0) return;
  if constexpr (Encoded::kFloating) {
    how.memory.state->spoiled_in[batch_frame] = table.sequence;
  } else {
    atomicAdd(&how.memory.state->clipped[job_index], flaws);
  }
}

__device__ void leave_for_later_kernels(const JobTable& table, BatchState& state) {
  const std::uint32_t words =
      (offsetof(JobTable, jobs) + table.count * sizeof(DeviceJob)) / sizeof(std::uint64_t);
  for (std::uint32_t word = threadIdx.x; word < words; word += blockDim.x) {
    reinterpret_cast<std::uint64_t*>(&state.table)[word] =
        reinterpret_cast<const std::uint64_t*>(&table)[word];
  }
}

template <class Real, class Encoded>
__global__ void __launch_bounds__(kMostWarps* kWarp)
    unpack(const __grid_constant__ JobTable table, const __grid_constant__ Unpacking how) {
  __shared__ Tile<Encoded> tiles[kMostWarps];
  for (std::uint32_t tile = thread_index() / kWarp; tile < table.frames * how.tiles_per_frame;
       tile += thread_count() / kWarp) {
    unpack_tile<Real>(table, how, tile / how.tiles_per_frame, tile % how.tiles_per_frame * kTileItems,
                      tiles[threadIdx.x / kWarp]);
  }
  if (blockIdx.x == gridDim.x - 1) leave_for_later_kernels(table, *how.memory.state);
}

/// A block takes one component of one channel of one frame.
template <class Encoded>
__global__ void __launch_bounds__(kMeanThreads)
    average_frames(const __grid_constant__ JobTable table, const __grid_constant__ Unpacking how) {
  using Reduce = cub::BlockReduce<double, kMeanThreads>;
  __shared__ Reduce::TempStorage reducing;
  const std::uint32_t samples = how.size * how.taps;
  for (std::uint32_t mean = blockIdx.x; mean < 2 * table.frames * how.channels; mean += gridDim.x) {
    if (mean % 2 == 1 && !how.complex) continue;
    const std::uint32_t batch_frame = mean / 2 / how.channels;
    const DeviceJob& job = table.jobs[table.job_with(&DeviceJob::first_frame, batch_frame)];
    const std::uint64_t first = how.offset_of(job, batch_frame - job.first_frame, mean / 2 % how.channels) +
                                mean % 2 * Encoded::kBytes;
    double sum = 0;
#pragma unroll 4
    for (std::uint32_t sample = threadIdx.x; sample < samples; sample += kMeanThreads) {
      // Byte by byte, since a component may lie across the ring's end.
      alignas(double) std::uint8_t bytes[Encoded::kBytes];
      for (int i = 0; i < Encoded::kBytes; ++i) {
        const std::uint64_t at = first + std::uint64_t{sample} * how.channels * how.item_bytes + i;
        bytes[i] = static_cast<std::uint8_t>(job.input.ring[at & job.input.mask]);
      }
      const auto component = decode<double, Encoded>(bytes, how.big_endian, how.sign_flip);
      if (!Encoded::kFloating || !component.flawed) sum += component.value;
    }
    sum = Reduce(reducing).Sum(sum);
    if (threadIdx.x == 0) how.memory.means[mean] = sum / samples;
    __syncthreads();
  }
}

}  // namespace

void find_means(const Launch& launch, const JobTable& table) {
  visit_encoding(launch.transform.format, [&]<class Encoded>(Encoded) {
    const auto kernel = average_frames<Encoded>;
    const unsigned blocks =
        blocks_for(kernel, kMeanThreads, 2 * table.frames * launch.transform.channels, launch);
    start(kernel, {blocks, kMeanThreads}, launch, table, Unpacking(launch.transform, launch));
  });
}

void unpack_frames(const Launch& launch) {
  const Unpacking how(launch.transform, launch);
  const auto kernel = visit_precision(launch.transform.precision, [&]<class Real>(Real) {
    return visit_encoding(launch.transform.format,
                          []<class Encoded>(Encoded) { return &unpack<Real, Encoded>; });
  });
  const std::uint64_t lanes = std::uint64_t{launch.frames} * how.tiles_per_frame * kWarp;
  start(kernel, grid_for(kernel, lanes, launch, kMostWarps * kWarp), launch, JobTable{}, how);
}

}  // namespace fftd::gpu
