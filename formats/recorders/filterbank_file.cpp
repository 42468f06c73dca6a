// SIGPROC filterbank. Its size gives the count of rows, and readers ignore a last row that is cut short.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/recorders/disk_file.hpp"
#include "formats/recorders/sigproc_header.hpp"

namespace fftd::recorders {
namespace {

/// The compiler makes vector code of a loop whose length it knows, but not of `reverse_copy`.
template <class Real>
void copy_reversed(std::span<const Real> bins, float* target) {
  std::array<float, 16> group{};
  for (; bins.size() >= group.size(); bins = bins.first(bins.size() - group.size())) {
    for (std::size_t at = 0; at < group.size(); ++at) group[at] = static_cast<float>(bins.rbegin()[at]);
    target = std::ranges::copy(group, target).out;
  }
  std::ranges::reverse_copy(bins, target);
}

template <class Real>
void put_highest_first(const Result& rows, std::vector<float>& values) {
  const std::size_t roll = rows.axis->roll % rows.bins;
  values.resize(rows.data.size() / sizeof(Real));
  for (std::size_t first = 0; first < values.size(); first += rows.bins) {
    const std::span<const Real> bins = rows.values<Real>().subspan(first, rows.bins);
    copy_reversed(bins.first(rows.bins - roll), &values[first]);
    copy_reversed(bins.last(roll), values.data() + first + rows.bins - roll);
  }
}

class FilterbankFile final : public RecordFile {
 public:
  explicit FilterbankFile(const FileStart& start) : first_(start.first), file_(start.path) {
    const FrequencyAxis axis = first_.axis.value();
    SigprocKeywords keywords = sigproc_keywords(start);
    keywords["fch1"] = (axis.start + (first_.bins - 1) * axis.step) / kHzInMegahertz;
    keywords["foff"] = -axis.step / kHzInMegahertz;
    // Readers refuse a keyword that they do not know, so this one holds what the format has no place for.
    keywords["rawdatafile"] = fmt::format("fftd_format={} sample_index={} output={} db={:d}", kFormatVersion,
                                          first_.sample_index, name_of(first_.output), first_.db);
    file_.write_at(0, encode_sigproc_header(keywords));
  }

  [[nodiscard]] bool can_take(const ResultInfo& rows, bool continue_run) const override {
    return continue_run && lie_alike(first_, rows) && rows.row_step == first_.row_step;
  }

  void add(const Result& rows, bool /*continue_run*/) override {
    const std::uint64_t saved_bytes = file_.size();
    try {
      in_pieces(rows, [&](const Result& piece) {
        (piece.dtype == DataType::float32 ? put_highest_first<float> : put_highest_first<double>)(piece,
                                                                                                  values_);
        file_.write_at(file_.size(), std::as_bytes(std::span(values_)));
      });
    } catch (const std::system_error&) {
      file_.cut_back(saved_bytes);
      throw;
    }
    file_.publish();
  }

  [[nodiscard]] std::uint64_t bytes() const override { return file_.is_published() ? file_.size() : 0; }
  [[nodiscard]] bool is_deleted() const override { return file_.is_deleted(); }

 private:
  const ResultInfo first_;
  DiskFile file_;
  std::vector<float> values_;
};

}  // namespace

std::unique_ptr<RecordFile> start_filterbank(const FileStart& start) {
  return std::make_unique<FilterbankFile>(start);
}

}  // namespace fftd::recorders
