#include "cpu/cpu_plan.hpp"

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>

#include "cpu/fftw_plan.hpp"
#include "cpu/levels.hpp"
#include "cpu/unpack.hpp"

namespace fftd::cpu {
namespace {

std::uint64_t frame_values(const Transform& transform) {
  return std::uint64_t{transform.size} * transform.channels * transform.format.components();
}

std::uint64_t totals_values(const Transform& transform) {
  return transform.output == Output::complex ? 0 : transform.spectrum_values();
}

std::uint64_t level_values(const Transform& transform) {
  return needs_levels(transform) ? transform.spectrum_values() : 0;
}

std::uint64_t scratch_bytes(const Transform& transform) {
  return (frame_values(transform) + 2 * transform.spectrum_values()) * transform.real_bytes() +
         (totals_values(transform) + 2 * level_values(transform)) * sizeof(double) +
         CpuStreamState::bytes_for(transform);
}

/// The window, and FFTW's tables, which are several times larger when the size has a large prime factor.
std::uint64_t table_bytes(const Transform& transform) {
  std::uint32_t rest = transform.size;
  for (const std::uint32_t factor : {2, 3, 5, 7, 11, 13}) {
    while (rest % factor == 0) rest /= factor;
  }
  return (2 * transform.frame_samples() + std::uint64_t{transform.size} * (rest == 1 ? 2 : 14)) *
         transform.real_bytes();
}

/// The window in double precision, for as long as planning takes.
std::uint64_t planning_bytes(const Transform& transform) {
  return is_unweighted(transform) ? 0 : transform.frame_samples() * sizeof(double);
}

/// Enough to hide the hand-over to a worker and the joining of rows. Few enough to spread over the workers,
/// and that other streams do not wait long behind the batch or its results.
std::uint32_t frames_in_batch(const Transform& transform) {
  constexpr std::uint64_t kMostFrames = 8192;
  std::uint64_t samples = transform.average > 1 ? 262144 : 65536;
  if (transform.detects()) samples /= std::max(transform.detection.neighbours / Detection().neighbours, 1U);
  return std::clamp<std::uint64_t>(samples / transform.frame_samples() / transform.channels, 1, kMostFrames);
}

/// Whether unpacking would only copy the samples.
bool is_unpacked(const Transform& transform) {
  const SampleFormat native{.component_bytes = static_cast<std::uint8_t>(transform.real_bytes())};
  return transform.format == native && transform.channels == 1 && unpacks_plainly(transform) &&
         is_unweighted(transform);
}

template <class Real>
class TypedPlan final : public CpuPlan {
 public:
  TypedPlan(const Transform& planned, const WindowTable& table, PlanEffort effort, unsigned scratches,
            MemoryBudget::Share memory)
      : CpuPlan(planned, table.sums),
        memory_(std::move(memory)),
        recipe_(planned),
        unpacked_(is_unpacked(planned)),
        unpacker_(make_unpacker<Real>(planned)),
        weights_(component_weights(table)),
        idle_scratch_(make_scratch(scratches)),
        fft_(planned, effort, idle_scratch_.front().frame, idle_scratch_.front().spectrum) {}

  void run(Job& job, std::uint32_t turn) override {
    std::list<Scratch> held;
    {
      const std::scoped_lock lock(mutex_);
      held.splice(held.begin(), idle_scratch_, idle_scratch_.begin());
    }
    job.good_frames.resize(transform.format.kind == NumberKind::floating ? job.span.rows : 0);
    if (transform.output == Output::complex) {
      run_complex(job, held.front());
    } else {
      run_power(job, turn, held.front());
    }
    const std::scoped_lock lock(mutex_);
    idle_scratch_.splice(idle_scratch_.begin(), held);
  }

 private:
  struct Scratch {
    AlignedVector<Real> frame;
    AlignedVector<Bin<Real>> spectrum;
    PowerTotals row;
    /// This job's part of a row that earlier jobs began.
    PowerTotals continued_row;
    std::vector<double> levels;
    std::vector<std::uint64_t> peak_keys;
  };

  std::list<Scratch> make_scratch(unsigned count) const {
    std::list<Scratch> scratch;
    for (unsigned i = 0; i < count; ++i) {
      scratch.push_back({AlignedVector<Real>(frame_values(transform)),
                         AlignedVector<Bin<Real>>(transform.spectrum_values()),
                         PowerTotals(totals_values(transform)),
                         PowerTotals(CpuStreamState::bytes_for(transform) / sizeof(double)),
                         std::vector<double>(level_values(transform))});
    }
    return scratch;
  }

  AlignedVector<Real> component_weights(const WindowTable& table) const {
    const std::size_t components = transform.format.components();
    AlignedVector<Real> weights(transform.frame_samples() * components, 1);
    for (std::size_t i = 0; i < table.weights.size() * components; ++i) {
      weights[i] = static_cast<Real>(table.weights[i / components]);
    }
    return weights;
  }

  /// False if the frame is not finite.
  bool transform_frame(Job& job, std::uint32_t frame, Scratch& scratch, Bin<Real>* spectrum) const {
    const auto* packed =
        reinterpret_cast<const std::uint8_t*>(job.input) + frame * transform.hop * transform.sample_bytes();
    if (unpacked_ && fft_.is_aligned(packed)) {
      fft_.execute(reinterpret_cast<Real*>(const_cast<std::uint8_t*>(packed)), spectrum);
      // The first bin is the sum of the samples, so they need a look only if it is not finite.
      return std::isfinite(spectrum->real + spectrum->imaginary) ||
             unpacker_->count_flawed({packed, transform.frame_bytes()}) == 0;
    }
    if (unpacker_->unpack(packed, weights_.data(), scratch.frame.data())) {
      if (transform.format.kind == NumberKind::floating) return false;
      const std::uint64_t first_new =
          job.span.first_new_sample(frame, transform.frame_samples(), transform.hop);
      job.clipped += unpacker_->count_flawed(
          {packed + first_new * transform.sample_bytes(), packed + transform.frame_bytes()});
    }
    fft_.execute(scratch.frame.data(), spectrum);
    return true;
  }

  static void note_good_frames(Job& job, std::uint32_t row, std::uint64_t good_frames) {
    if (!job.good_frames.empty()) job.good_frames[row] = good_frames;
  }

  template <class Value>
  Value* output_of(const Job& job, std::uint32_t row) const {
    return reinterpret_cast<Value*>(job.output + row * transform.row_bytes(job.band.count));
  }

  void run_complex(Job& job, Scratch& scratch) const {
    const bool row_is_spectrum = job.scale == 1 && job.band.count == transform.bins() && !transform.shifts();
    for (std::uint32_t frame = 0; frame < job.span.frames; ++frame) {
      auto* row = output_of<Bin<Real>>(job, frame);
      const bool direct = row_is_spectrum && fft_.is_aligned(row);
      const std::uint64_t good =
          transform_frame(job, frame, scratch, direct ? row : scratch.spectrum.data()) ? 1 : 0;
      note_good_frames(job, frame, good);
      if (direct && good == 1) continue;
      write_complex_row(recipe_, job.band, scratch.spectrum.data(), recipe_.row_scale(job.scale, good), row);
    }
  }

  void finish_row(Job& job, std::uint32_t row, const PowerTotals& totals, Scratch& scratch) const {
    note_good_frames(job, row, totals.good_frames());
    Real* output = output_of<Real>(job, row);
    if (!needs_levels(transform)) {
      totals.write_row(recipe_, job.band, job.scale, output);
      return;
    }
    double* levels = scratch.levels.data();
    totals.write_row(recipe_.for_levels(), job.band, job.scale, levels);
    const std::uint32_t count = pool_levels(transform, job.band.count, levels);
    if (transform.detects()) detect_peaks(transform, levels, count, row, scratch.peak_keys, job);
    if (transform.rows) write_levels(recipe_, levels, count, output);
  }

  void run_power(Job& job, std::uint32_t turn, Scratch& scratch) const {
    const FrameSpan& span = job.span;
    const std::uint32_t rows_touched = span.rows_touched(recipe_.average);
    for (std::uint32_t row = 0; row < rows_touched; ++row) {
      const bool continued = row == 0 && span.carried > 0;
      PowerTotals& totals = continued ? scratch.continued_row : scratch.row;
      totals.clear();
      const std::uint32_t end = span.frames_before(row + 1, recipe_.average);
      for (std::uint32_t frame = span.frames_before(row, recipe_.average); frame < end; ++frame) {
        Bin<Real>* spectrum = scratch.spectrum.data();
        if (transform_frame(job, frame, scratch, spectrum)) totals.add_frame(recipe_.detector, spectrum);
      }
      if (!continued && row < span.rows) finish_row(job, row, totals, scratch);
    }
    if (recipe_.average > 1) join_open_row(job, turn, scratch);
    std::ranges::sort(job.peaks, std::less());
  }

  void join_open_row(Job& job, std::uint32_t turn, Scratch& scratch) const {
    auto& stream = static_cast<CpuStreamState&>(*job.stream);
    for (std::uint32_t taken = stream.turns_taken; taken != turn; taken = stream.turns_taken) {
      stream.turns_taken.wait(taken);
    }
    const FrameSpan& span = job.span;
    if (span.carried > 0) {
      stream.open_row.add_totals(recipe_.detector, scratch.continued_row);
      if (span.rows > 0) finish_row(job, 0, stream.open_row, scratch);
    }
    const bool opens_row =
        span.rows_touched(recipe_.average) > span.rows && (span.rows > 0 || span.carried == 0);
    if (opens_row) std::swap(stream.open_row, scratch.row);
    ++stream.turns_taken;
    stream.turns_taken.notify_all();
  }

  MemoryBudget::Share memory_;
  const RowRecipe recipe_;
  const bool unpacked_;
  const std::unique_ptr<Unpacker<Real>> unpacker_;
  const AlignedVector<Real> weights_;
  std::mutex mutex_;  // guards `idle_scratch_`, which `max_batches` keeps from running out
  std::list<Scratch> idle_scratch_;
  const FftwPlan<Real> fft_;
};

}  // namespace

std::uint64_t CpuPlan::least_bytes(const Transform& transform) {
  return planning_bytes(transform) + table_bytes(transform) + scratch_bytes(transform);
}

std::shared_ptr<CpuPlan> CpuPlan::make(const Transform& transform, PlanEffort effort, unsigned workers,
                                       MemoryBudget& budget) {
  // Large frames run on fewer workers, rather than take the memory that other streams need.
  const auto scratches = static_cast<unsigned>(
      std::clamp<std::uint64_t>(budget.limit() / 16 / scratch_bytes(transform), 1, workers));
  MemoryBudget::Share memory = budget.reserve(table_bytes(transform) + scratches * scratch_bytes(transform));
  const MemoryBudget::Share planning = budget.reserve(planning_bytes(transform));
  const WindowTable table = make_window(transform);
  auto plan = visit_precision(transform.precision, [&]<class Real>(Real) -> std::shared_ptr<CpuPlan> {
    return std::make_shared<TypedPlan<Real>>(transform, table, effort, scratches, std::move(memory));
  });
  plan->max_jobs = plan->max_frames = frames_in_batch(transform);
  if (scratches < workers) plan->max_batches = scratches;
  return plan;
}

}  // namespace fftd::cpu
