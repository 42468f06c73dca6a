#pragma once

#include <deque>

#include "gpu/gpu_stream_state.hpp"
#include "gpu/stage_timer.hpp"

namespace fftd::gpu {

/// Runs one lane's batches. It belongs to the data thread.
///
/// It has three CUDA streams by role, joined by events, so that one slot uploads while a second computes and
/// a third downloads. A single compute stream keeps running averages in order, and lets plans share scratch.
class LaneRunner {
 public:
  LaneRunner(Device& device, Lane lane, std::size_t slots);

  void submit(std::size_t index, Batch& batch);
  bool finished(std::size_t index);
  void upload_head(const Head& head);
  /// Launches a graph that does nothing, if there has been a batch since the last time.
  void warm_up();
  void check_health();

 private:
  struct Download {
    std::byte* target;
    const std::byte* source;
    std::uint64_t bytes;
  };

  struct Slot {
    explicit Slot(Device& device) : pinned_mailbox(device.pin(mailbox_memory.bytes())) {}

    [[nodiscard]] const GpuPlan& plan() const { return static_cast<const GpuPlan&>(*batch->plan); }

    const Mapping mailbox_memory{make_sealed_file(sizeof(Mailbox))};
    Mailbox& mailbox = *reinterpret_cast<Mailbox*>(mailbox_memory.bytes().data());
    const PinnedMemory pinned_mailbox;
    const CudaEvent uploaded = make_event(cudaEventDisableTiming);
    const CudaEvent computed = make_event(cudaEventDisableTiming);
    const CudaEvent downloaded = make_event(cudaEventDisableTiming);
    Batch* batch = nullptr;
    JobTable table{};
    std::vector<Download> downloads;
    TimePoint submitted;
  };

  void fill_table(std::size_t index);
  void upload(std::size_t index, std::uint64_t most_mapped);
  void place_rows(std::size_t index, std::uint64_t most_mapped);
  void download(std::size_t index);

  Device& device_;
  const CudaStream upload_;
  const CudaStream compute_;
  const CudaStream download_;
  /// Follows the last head of any stream.
  const CudaEvent head_uploaded_ = make_event(cudaEventDisableTiming);
  StageTimer timer_;
  std::deque<Slot> slots_;
  const Graph empty_graph_;
  const FirstNode empty_node_{empty_graph_};
  std::uint64_t sequence_ = 0;
  std::uint64_t sequence_at_warm_up_ = 0;
  std::uint64_t samples_in_flight_ = 0;
  TimePoint last_finished_;
};

}  // namespace fftd::gpu
