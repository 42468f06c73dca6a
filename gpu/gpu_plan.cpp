#include "gpu/gpu_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "gpu/batch_ends.hpp"

namespace fftd::gpu {
namespace {

// Larger batches gain nothing on the bus, and a light stream has to wait behind them.
constexpr std::uint64_t kMostUploaded = 6 * kMiB;
constexpr std::uint64_t kMostDownloaded = 4 * kMiB;
constexpr std::uint64_t kMostScratch = 16 * kMiB;
// Rows that stay on the card take no time on the bus, and fewer results spare the client time.
constexpr std::uint64_t kMostLeftOnCard = 8 * kMiB;
// Up to this size, a batch leaves most of the card idle.
constexpr std::uint64_t kMostValuesInSmallBatch = 131072;

static_assert(Recipe::kMostChains <= kMostEntries);

ShortTable start_of(const JobTable& table) {
  ShortTable start{};
  static_cast<TableHeader&>(start) = table;
  std::copy_n(std::data(table.tallies), kShortEntries, std::data(start.tallies));
  std::copy_n(std::data(table.jobs), kShortEntries, std::data(start.jobs));
  return start;
}

}  // namespace

GpuPlan::GpuPlan(Device& device, const Recipe& planned, std::size_t slots)
    : Plan(planned),
      device_(device),
      frame_kernels_(Registry::kernels_for(recipe.front().frame_stages(), recipe.front())) {
  for (const auto& chain : recipe.chains)
    products_.push_back({Registry::kernels_for(chain->row_stages(), *chain)});
  limit_batches();
  // The lock is taken as late as it can be, since a large window takes seconds and needs none.
  prepare(slots);
  find_stretches();
  const auto lock = device_.setting_up();
  for (std::uint32_t frames = workshop_->least_frames(); frames <= max_frames; frames *= 2) {
    const Device::ShareLock share(device_);
    for (Stretch& stretch : stretches_) {
      stretch.graphs.emplace_back(device_,
                                  [&](cudaStream_t cuda_stream) { enqueue(stretch, frames, cuda_stream); });
    }
    first_nodes_.emplace_back(stretches_.front().graphs.back());
  }
}

GpuPlan::~GpuPlan() {
  const auto lock = device_.setting_up();
  const Device::ShareLock share(device_);
  stretches_.clear();
}

void GpuPlan::limit_batches() {
  const Framing& framing = recipe.framing();
  BatchLimits limits{.frames = kMostUploaded / framing.sample_bytes / framing.hop,
                     .jobs = kMostEntries / products_.size(),
                     .products = products_.size(),
                     .scratch_bytes = std::min(kMostScratch, device_.budget().limit() / 16)};
  double row_bytes_of_frame = 0;
  for (const auto& chain : recipe.chains) {
    row_bytes_of_frame += static_cast<double>(std::max<std::uint64_t>(chain->widest_row_bytes(), 1)) /
                          static_cast<double>(std::min<std::uint64_t>(chain->framing.average, kMostFrames));
  }
  const std::uint64_t most =
      recipe.front().input.results == Results::card ? kMostLeftOnCard : kMostDownloaded;
  limits.frames =
      std::min(limits.frames, static_cast<std::uint64_t>(static_cast<double>(most) / row_bytes_of_frame));
  limits.frames = std::max<std::uint64_t>(limits.frames, framing.block_frames);
  if (!recipe.frame_shape().is_signal) limits.frames = std::min<std::uint64_t>(limits.frames, kMostFrames);
  for (const auto& kernel : frame_kernels_) kernel->limit(limits);
  for (const ProductKernels& product : products_) {
    for (const auto& kernel : product.kernels) kernel->limit(limits);
  }
  max_frames = std::bit_floor(std::max<std::uint64_t>(limits.frames, 1));
  max_jobs = limits.jobs;
}

void GpuPlan::prepare(std::size_t slots) {
  Workshop& workshop = workshop_.emplace(device_, recipe, max_frames, max_jobs);
  // With several products, each part's rows start at a multiple of `kPieceBytes`.
  std::uint64_t staging_bytes = products_.size() > 1 ? kMostEntries * kPieceBytes : 0;
  for (std::uint32_t product = 0; product < products_.size(); ++product)
    staging_bytes += workshop.rows_in(max_frames, product) * recipe.chains[product]->widest_row_bytes();
  // What could never fit is refused before any of it is allocated.
  device_.budget().require_possible(slots * staging_bytes + max_frames * recipe.frame_shape().values() * 4 *
                                                                recipe.frame_shape().real_bytes());

  Buffer frames;
  for (const auto& kernel : frame_kernels_) frames = kernel->prepare(workshop, frames);
  for (std::uint32_t product = 0; product < products_.size(); ++product) {
    workshop.turn_to(product);
    products_[product].place = workshop.place();
    Buffer values = frames;
    for (const auto& kernel : products_[product].kernels) values = kernel->prepare(workshop, values);
  }
  for (std::size_t slot = 0; slot < slots; ++slot) {
    const std::string role = fmt::format("slot {}", slot);
    staging_.push_back(workshop.scratch<std::byte>(role, staging_bytes));
    reports_.push_back(device_.host_scratch(fmt::format("{} in lane {}", role, static_cast<int>(recipe.lane)),
                                            workshop.report_bytes()));
  }
}

void GpuPlan::find_stretches() {
  stretches_.emplace_back();
  for (const auto& kernel : frame_kernels_) stretches_.back().kernels.push_back({kernel.get(), 0});
  for (const ProductKernels& product : products_) {
    for (const auto& kernel : product.kernels) {
      // Such kernels capture nothing, so two in a row share a graph, and none is empty.
      if (kernel->starts_graph() && !stretches_.back().kernels.back().kernel->starts_graph())
        stretches_.emplace_back();
      stretches_.back().kernels.push_back({kernel.get(), product.place.product});
    }
  }
}

Launch GpuPlan::launch_of(std::uint32_t frames, std::uint32_t product, cudaStream_t cuda_stream) const {
  // A kernel keeps its place on the card until it ends, so those of long frames leave room for others.
  const unsigned share = recipe.lane == Lane::long_frames ? 2 : 1;
  return {frames, workshop_->rows_in(frames, product), std::max(device_.multiprocessors() / share, 1U),
          cuda_stream, frames * recipe.frame_shape().values() <= kMostValuesInSmallBatch};
}

void GpuPlan::enqueue(const Stretch& stretch, std::uint32_t frames, cudaStream_t cuda_stream) const {
  for (const Placed& placed : stretch.kernels) {
    Launch launch = launch_of(frames, placed.product, cuda_stream);
    const bool is_last = &placed == &stretches_.back().kernels.back();
    if (is_last)
      launch.ending = {workshop_->place().state, workshop_->clipped(), recipe.front().selected_channels()};
    placed.kernel->enqueue(launch);
    if (is_last && !placed.kernel->can_end_batch()) enqueue_ending(launch);
  }
}

void GpuPlan::launch(JobTable& table, Job& first_job, cudaStream_t cuda_stream) const {
  for (const Stretch& stretch : stretches_) {
    for (const Placed& placed : stretch.kernels) placed.kernel->amend(table);
  }
  const std::size_t size = std::bit_width((std::max(table.frames, 1U) - 1) / workshop_->least_frames());
  for (const Stretch& stretch : stretches_) {
    for (const auto& [kernel, product] : stretch.kernels)
      kernel->enqueue_ahead(launch_of(table.frames, product, cuda_stream), table, first_job);
    const Graph& graph = stretch.graphs.at(size);
    if (&stretch == &stretches_.front()) {
      const ShortTable start = start_of(table);
      if (!start.is_whole()) enqueue_table(table, workshop_->place().state, cuda_stream);
      first_nodes_[size].give(start);
    }
    graph.launch(cuda_stream);
  }
}

void GpuPlan::collect(const JobTable& table, Mailbox& mailbox, std::span<Job* const> jobs) const {
  const std::byte* reports = table.reports;
  for (const Stretch& stretch : stretches_) {
    for (const Placed& placed : stretch.kernels) placed.kernel->collect_ahead(*jobs.front());
  }
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    Job& job = *jobs[index];
    if (mailbox.has_clipped[index] != 0) {
      mailbox.has_clipped[index] = 0;
      const std::uint32_t channels = recipe.front().selected_channels();
      const auto* counts = reinterpret_cast<const std::uint32_t*>(reports) + index * channels;
      job.clipped.assign(counts, counts + channels);
    }
    for (const ProductKernels& product : products_) {
      Part& part = job.parts[product.place.product];
      const std::uint32_t first_row = table.jobs[product.place.product * table.count + index].first_row;
      if (recipe.frame_shape().counts_frames()) {
        const auto* counts =
            reinterpret_cast<const std::uint64_t*>(reports + product.place.good_frames_at) + first_row;
        part.good_frames.assign(counts, counts + part.span.rows);
      }
      for (const auto& kernel : product.kernels) kernel->collect(reports, first_row, part);
    }
  }
}

}  // namespace fftd::gpu
