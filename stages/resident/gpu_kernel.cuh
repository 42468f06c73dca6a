// One thread of the resident kernel. It does the work of `frames`, `window`, `fft`, `bins` or `power`, and
// `rows`.
#pragma once

#include "stages/power/stage.hpp"
#include "stages/resident/gpu_fft.cuh"
#include "stages/resident/gpu_loader.cuh"

namespace fftd::stages::resident {

template <class Real>
class ResidentThread {
 public:
  /// `shared` has the split's `shared_bytes`.
  __device__ __forceinline__ ResidentThread(const Task& task, const Stay& stay, std::byte* shared)
      : task_(task),
        split_(task.split),
        stay_(stay),
        shared_(shared),
        in_column_{split_.height / kValuesInThread, threadIdx.x % split_.columns_in_block(),
                   threadIdx.x / split_.columns_in_block()},
        column_(blockIdx.x * split_.columns_in_block() + in_column_.line) {
    for (unsigned root = threadIdx.x; root < kLongestLine; root += split_.threads)
      roots()[root] = root_of(root, kLongestLine);
    const auto* weights = static_cast<const Real*>(task.weights);
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) {
      weights_[slot] = weights != nullptr ? weights[sample_in(slot)] : 1;
      twiddles_[slot] = root_of(column_ * in_column_.bin_in(slot), split_.size);
    }
  }

  __device__ __forceinline__ void run() {
    Loader<Real> loader(task_, stay_, shared_);
    Barrier barrier(task_);
    const std::uint64_t done = peek(task_.meeting->next_frame);
    std::uint64_t frame = done > stay_.course.first_frame ? done : stay_.course.first_frame;
    for (;; ++frame) {
      // A division is best done while there is nothing else to do.
      std::byte* row = task_.rows + stay_.course.output_of(frame) % task_.row_ring_bytes;
      if (!loader.load(frame)) break;
      barrier.pass();
      Values<Real> values;
      transform_columns(values);
      barrier.pass();
      transform_lines_into(row, frame, values);
      report_if_last(task_, frame);
    }
    end_stay(task_, stay_, frame);
  }

 private:
  __device__ static Bin<Real> root_of(unsigned power, unsigned order) {
    double sine = 0;
    double cosine = 0;
    sincospi(-2.0 * power / order, &sine, &cosine);
    return {static_cast<Real>(cosine), static_cast<Real>(sine)};
  }

  [[nodiscard]] __device__ Bin<Real>* roots() const {
    return reinterpret_cast<Bin<Real>*>(shared_ + Split::roots_at());
  }
  [[nodiscard]] __device__ Bin<Real>* exchange() const {
    return reinterpret_cast<Bin<Real>*>(shared_ + split_.exchange_at());
  }
  [[nodiscard]] __device__ Bin<Real>* halfway() const { return static_cast<Bin<Real>*>(task_.halfway); }
  [[nodiscard]] __device__ unsigned sample_in(unsigned slot) const {
    return in_column_.input_in(slot) * split_.width + column_;
  }

  __device__ __forceinline__ void transform_columns(Values<Real>& values) const {
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) {
      const Bin<Real> sample = static_cast<const Bin<Real>*>(task_.decoded)[sample_in(slot)];
      values[slot] = {sample.real * weights_[slot], sample.imaginary * weights_[slot]};
    }
    transform_lines(values, in_column_, in_column_, roots(), exchange());
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot)
      halfway()[in_column_.bin_in(slot) * split_.width + column_] = times(values[slot], twiddles_[slot]);
  }

  /// Neighbouring threads read along a line. They then hold neighbouring lines, whose bins are neighbours in
  /// the row.
  __device__ __forceinline__ void transform_lines_into(std::byte* row, std::uint64_t frame,
                                                       Values<Real>& values) const {
    const unsigned team = split_.width / kValuesInThread;
    const unsigned lines = split_.lines_in_block();
    const Seat reading{team, threadIdx.x / team, threadIdx.x % team};
    const Seat writing{team, threadIdx.x % lines, threadIdx.x / lines};
    const Bin<Real>* line = halfway() + (blockIdx.x * lines + reading.line) * split_.width;
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) values[slot] = line[reading.input_in(slot)];
    const double scale =
        task_.is_floating && peek(task_.meeting->spoiled[frame % 2]) != 0 ? NAN : task_.scale;
    transform_lines(values, reading, writing, roots(), exchange());

    const RowFormat& format = task_.row_format;
    const Spectrum& spectrum = format.spectrum;
    const std::uint32_t roll =
        format.first_column == 0 ? spectrum.wrapped(spectrum.bins - spectrum.lowest_bin) : 0;
#pragma unroll
    for (unsigned slot = 0; slot < kValuesInThread; ++slot) {
      const unsigned bin = blockIdx.x * lines + writing.line + split_.height * writing.bin_in(slot);
      if (bin >= spectrum.bins) continue;
      const Bin<Real> value = values[slot];
      if (task_.is_power) {
        reinterpret_cast<Real*>(row)[spectrum.wrapped(bin + roll)] =
            format.finished<Real>(power_of(value) * scale * folding(spectrum, bin));
      } else {
        reinterpret_cast<Bin<Real>*>(row)[spectrum.wrapped(bin + roll)] = {
            value.real * static_cast<Real>(scale), value.imaginary * static_cast<Real>(scale)};
      }
    }
  }

  const Task& task_;
  const Split& split_;
  const Stay& stay_;
  std::byte* const shared_;
  /// Its seat in the first pass, and that column's number in the frame.
  const Seat in_column_;
  const unsigned column_;
  /// These stay in registers from frame to frame.
  Real weights_[kValuesInThread];
  Values<Real> twiddles_;
};

}  // namespace fftd::stages::resident
