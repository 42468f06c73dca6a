#pragma once

#include "pipeline/planner.hpp"
#include "pipeline/row_ring.hpp"

namespace fftd {

/// Where a stream's output goes. A stream ends with `on_open_failed` or `on_closed`, and calls nothing after.
class StreamListener {
 public:
  StreamListener() = default;
  StreamListener(const StreamListener&) = delete;
  StreamListener& operator=(const StreamListener&) = delete;
  virtual ~StreamListener() = default;

  virtual void on_opened(const StreamResources& resources) = 0;
  virtual void on_open_failed(const Error& error) = 0;
  /// The listener sets `latency_ns.total`, counting from `loaded`, as it hands the rows on.
  virtual void on_result(ResultInfo& info, TimePoint loaded, RowLoan rows) = 0;
  /// Follows the result whose rows it concerns. A transport that carries bare rows has no use for it.
  virtual void on_events(const Events&) {}
  virtual void on_gap(const Gap& gap) = 0;
  virtual void on_ack(std::uint64_t bytes) = 0;
  /// Comes before an `on_closed` whose reason is `failed`.
  virtual void on_failure(const Error& error) = 0;
  virtual void on_closed(const Closed& closed) = 0;
  /// While this holds, the stream keeps its output back.
  [[nodiscard]] virtual bool congested() const = 0;
};

}  // namespace fftd
