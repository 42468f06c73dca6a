#pragma once

#include <span>
#include <string>
#include <vector>

#include "fftd/messages.hpp"
#include "tests/unit/reference.hpp"

namespace fftd::test {

/// A result that outlives its handler.
struct Received : ResultInfo {
  Received(const ResultInfo& info, std::span<const std::byte> rows)
      : ResultInfo(info), bytes(rows.begin(), rows.end()) {}

  /// One channel of one row. Decibels are turned back into power.
  [[nodiscard]] std::vector<reference::Complex> bins_of(std::size_t row, std::size_t channel) const;

  std::vector<std::byte> bytes;
};

/// Describes the first way in which `results` differ from `expected`; empty if they do not.
/// Every channel of every row must meet the documented error bound by itself.
std::string difference(std::span<const Received> results, std::span<const reference::Row> expected);

}  // namespace fftd::test
