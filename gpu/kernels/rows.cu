// Spectra to rows, of the band's bins alone: complex ones as they are, and power through running totals.
#include <bit>

#include "gpu/kernels/grid.cuh"
#include "pipeline/stages/rows.hpp"

namespace fftd::gpu {
namespace {

struct RowMaking {
  RowMaking(const Transform& transform, const PlanMemory& plan_memory)
      : memory(plan_memory),
        recipe(needs_levels(transform) ? RowRecipe(transform).for_levels() : RowRecipe(transform)),
        spectrum_values(transform.spectrum_values()),
        spectrum_stride(transformed_bins(transform)),
        may_be_spoiled(transform.format.kind == NumberKind::floating) {}

  [[nodiscard]] __device__ bool is_good(std::uint32_t batch_frame) const {
    return !may_be_spoiled || memory.state->spoiled_in[batch_frame] != memory.state->table.sequence;
  }

  [[nodiscard]] __device__ std::uint32_t bin_of(const RowValue& value) const {
    return recipe.bin_of(value.job.band.first + value.place);
  }

  template <class Real>
  [[nodiscard]] __device__ Bin<Real> spectrum(std::uint32_t batch_frame, const RowValue& value) const {
    const auto* spectra = static_cast<const Bin<Real>*>(memory.spectra);
    return spectra[(batch_frame * recipe.channels + value.channel) * spectrum_stride + bin_of(value)];
  }

  __device__ void report_good_frames(const RowValue& value, std::uint64_t good_frames) const {
    if (!may_be_spoiled || value.place != 0 || value.channel != 0) return;
    memory.state->table.mailbox->good_frames[value.batch_row] = good_frames;
  }

  PlanMemory memory;
  RowRecipe recipe;
  std::uint32_t spectrum_values, spectrum_stride;
  bool may_be_spoiled;
  /// Threads that share one value's frames, where a batch has many frames and few values. They are
  /// neighbours in a warp.
  std::uint32_t layers = 1;
};

template <class Real>
__global__ void complex_rows(const __grid_constant__ RowMaking how) {
  const JobTable& table = how.memory.state->table;
  const RowRecipe& recipe = how.recipe;
  for (std::uint32_t index = thread_index(); index < table.rows * recipe.channels * table.widest_band;
       index += thread_count()) {
    const RowValue value(table, index, table.widest_band, recipe.channels);
    if (value.place >= value.job.band.count) continue;
    const bool good = how.is_good(value.batch_row);
    const Real scale = good ? static_cast<Real>(value.job.scale) : NAN;
    const Bin<Real> bin = how.spectrum<Real>(value.batch_row, value);
    value.output<Bin<Real>>(value.job.band.count, recipe.channels)[recipe.column_of(value.place)] = {
        bin.real * scale, bin.imaginary * scale};
    how.report_good_frames(value, good ? 1 : 0);
  }
}

struct Total {
  __device__ void add(Detector detector, double more_power, std::uint64_t frames) {
    power = combine(detector, power, more_power);
    good_frames += frames;
  }

  double power;
  std::uint64_t good_frames = 0;
};

template <class Real>
__device__ Total total_of_layer(const RowMaking& how, const RowValue& value, std::uint32_t layer) {
  const DeviceJob& job = value.job;
  Total total{empty_total(how.recipe.detector)};
  const std::uint32_t first = job.first_frame + job.span.frames_before(value.row, how.recipe.average);
  const std::uint32_t end = job.first_frame + job.span.frames_before(value.row + 1, how.recipe.average);
#pragma unroll 4
  for (std::uint32_t frame = first + layer; frame < end; frame += how.layers) {
    const double power = power_of(how.spectrum<Real>(frame, value));
    if (how.is_good(frame)) total.add(how.recipe.detector, power, 1);
  }
  return total;
}

/// Joins the total with what earlier batches left, and finishes the row or leaves it open.
template <class Real>
__device__ void settle(const RowMaking& how, const RowValue& value, Total total) {
  const RowRecipe& recipe = how.recipe;
  const DeviceJob& job = value.job;
  const std::uint32_t in_row = value.channel * job.band.count + value.place;
  if (value.row == 0 && job.span.carried > 0) {
    total.add(recipe.detector, job.carry.in[in_row],
              static_cast<std::uint64_t>(job.carry.in[how.spectrum_values]));
  }
  if (!value.in_finished_row()) {
    job.carry.out[in_row] = total.power;
    if (in_row == 0) job.carry.out[how.spectrum_values] = static_cast<double>(total.good_frames);
    return;
  }
  const double power =
      total.power * recipe.row_scale(job.scale, total.good_frames) * recipe.folding(how.bin_of(value));
  if (how.memory.levels != nullptr) {
    how.memory.levels[value.batch_row * how.spectrum_values + in_row] = power;
  } else {
    value.output<Real>(job.band.count, recipe.channels)[recipe.column_of(value.place)] =
        recipe.finished<Real>(power);
  }
  how.report_good_frames(value, total.good_frames);
}

template <class Real>
__global__ void power_rows(const __grid_constant__ RowMaking how) {
  const JobTable& table = how.memory.state->table;
  const std::uint32_t values = table.rows * how.recipe.channels * table.widest_band;
  const std::uint32_t layer = threadIdx.x % how.layers;
  for (std::uint32_t index = thread_index() / how.layers; index < values;
       index += thread_count() / how.layers) {
    const RowValue value(table, index, table.widest_band, how.recipe.channels);
    if (value.place >= value.job.band.count) continue;
    Total total = total_of_layer<Real>(how, value, layer);
    for (std::uint32_t distance = how.layers / 2; distance > 0; distance /= 2) {
      total.add(how.recipe.detector, __shfl_xor_sync(team_mask(how.layers), total.power, distance),
                __shfl_xor_sync(team_mask(how.layers), total.good_frames, distance));
    }
    if (layer == 0) settle<Real>(how, value, total);
  }
}

/// The host sees this 2 µs sooner than it would see an event.
__global__ void post_sequence(BatchState* state) {
  Mailbox& mailbox = *state->table.mailbox;
  const std::uint64_t sequence = state->table.sequence;
  if (const std::uint64_t clipped = state->clipped[threadIdx.x]; clipped != 0) {
    mailbox.clipped[threadIdx.x] = clipped;
    state->clipped[threadIdx.x] = 0;
  }
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *static_cast<volatile std::uint64_t*>(&mailbox.sequence) = sequence;
}

}  // namespace

void make_rows(const Launch& launch) {
  constexpr std::uint64_t kEnoughThreads = 65536;
  constexpr std::uint64_t kLeastFramesInLayer = 4;
  const Transform& transform = launch.transform;
  RowMaking how(transform, launch.memory);
  const std::uint64_t row_frames = std::min<std::uint64_t>(transform.average, launch.frames);
  const std::uint64_t values = launch.frames / row_frames * transform.spectrum_values();
  how.layers = std::bit_floor(std::clamp<std::uint64_t>(
      std::min(kEnoughThreads / values, row_frames / kLeastFramesInLayer), 1, kWarp));

  const auto kernel = visit_precision(transform.precision, [&]<class Real>(Real) {
    return transform.output == Output::complex ? complex_rows<Real> : power_rows<Real>;
  });
  start(kernel, grid_for(kernel, values * how.layers, launch), launch, how);
}

void tell_host(const Launch& launch) { start(post_sequence, {1, kMostJobs}, launch, launch.memory.state); }

}  // namespace fftd::gpu
