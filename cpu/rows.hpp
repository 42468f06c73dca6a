// Spectra to rows: complex ones as they are, and power through running totals.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "config/band.hpp"
#include "cpu/vectorised.hpp"
#include "pipeline/stages/rows.hpp"

namespace fftd::cpu {

/// Calls `visit(bin, column, count)` for the one or two stretches of bins that make up a channel's row.
template <class Visit>
void for_each_stretch(const RowRecipe& recipe, BinRange band, Visit visit) {
  const std::uint32_t first_bin = recipe.bin_of(band.first);
  const std::uint32_t first_count = std::min(band.count, recipe.bins - first_bin);
  visit(first_bin, recipe.column_of(0), first_count);
  visit(0, recipe.column_of(first_count), band.count - first_count);
}

template <class Real>
FFTD_VECTORISED void scale_values(const Real* __restrict source, std::size_t count, Real scale,
                                  Real* __restrict target) {
  for (std::size_t i = 0; i < count; ++i) target[i] = source[i] * scale;
}

template <class Real>
void write_complex_row(const RowRecipe& recipe, BinRange band, const Bin<Real>* spectrum, double scale,
                       Bin<Real>* row) {
  for (std::uint32_t channel = 0; channel < recipe.channels; ++channel) {
    for_each_stretch(recipe, band, [&](std::size_t bin, std::size_t column, std::size_t count) {
      scale_values(reinterpret_cast<const Real*>(spectrum + bin), 2 * count, static_cast<Real>(scale),
                   reinterpret_cast<Real*>(row + column));
    });
    spectrum += recipe.bins;
    row += band.count;
  }
}

/// The linear power of a row's good frames so far, in the FFT's order of bins.
class PowerTotals {
 public:
  explicit PowerTotals(std::size_t values) : totals_(values) {}

  void clear() { good_frames_ = 0; }
  [[nodiscard]] std::uint64_t good_frames() const { return good_frames_; }

  template <class Real>
  void add_frame(Detector detector, const Bin<Real>* spectrum) {
    add(detector, 1, [spectrum](std::size_t i) { return power_of(spectrum[i]); });
  }

  void add_totals(Detector detector, const PowerTotals& other) {
    if (other.good_frames_ == 0) return;
    add(detector, other.good_frames_, [values = other.totals_.data()](std::size_t i) { return values[i]; });
  }

  template <class Real>
  void write_row(const RowRecipe& recipe, BinRange band, double scale, Real* row) const {
    const double* totals = totals_.data();
    for (std::uint32_t channel = 0; channel < recipe.channels; ++channel) {
      for_each_stretch(recipe, band, [&](std::uint32_t bin, std::uint32_t column, std::uint32_t count) {
        write_stretch(recipe, totals, recipe.row_scale(scale, good_frames_), bin, count, row + column);
      });
      totals += recipe.bins;
      row += band.count;
    }
  }

 private:
  template <class PowerAt>
  FFTD_VECTORISED void add(Detector detector, std::uint64_t frames, PowerAt power_at) {
    double* __restrict totals = totals_.data();
    const std::size_t count = totals_.size();
    if (good_frames_ == 0) {
      for (std::size_t i = 0; i < count; ++i) totals[i] = power_at(i);
    } else {
      for (std::size_t i = 0; i < count; ++i) totals[i] = combine(detector, totals[i], power_at(i));
    }
    good_frames_ += frames;
  }

  template <class Real>
  FFTD_VECTORISED static void write_stretch(RowRecipe recipe, const double* __restrict totals, double scale,
                                            std::uint32_t first_bin, std::uint32_t count,
                                            Real* __restrict row) {
    totals += first_bin;
    for (std::uint32_t i = 0; i < count; ++i) {
      row[i] = recipe.finished<Real>(totals[i] * scale * recipe.folding(first_bin + i));
    }
  }

  std::vector<double> totals_;
  std::uint64_t good_frames_ = 0;
};

}  // namespace fftd::cpu
