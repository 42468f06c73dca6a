#pragma once

#include <span>
#include <string>
#include <vector>

#include "fftd/messages.hpp"
#include "tests/unit/reference.hpp"

namespace fftd::test {

/// A result that outlives its handler.
struct Received : ResultInfo {
  Received(const ResultInfo& info, std::span<const std::byte> data)
      : ResultInfo(info), bytes(data.begin(), data.end()) {}

  /// One channel of one row. Decibels are turned back into power.
  [[nodiscard]] std::vector<reference::Complex> bins_of(std::size_t row, std::size_t channel) const;

  std::vector<std::byte> bytes;
};

/// Describes the first way in which `results` differ from `expected`; empty if they do not.
/// Every channel of every row must meet the documented error bound by itself.
std::string difference(std::span<const Received> results, std::span<const reference::Row> expected);

/// Whether a back end that cannot be loaded skips its tests. FFTD_REQUIRE_GPU=1 makes them fail.
bool may_be_missing(std::string_view backend);

}  // namespace fftd::test
