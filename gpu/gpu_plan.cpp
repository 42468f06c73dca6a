#include "gpu/gpu_plan.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace fftd::gpu {
namespace {

// Larger batches gain nothing on the bus, and a light stream has to wait behind them.
constexpr std::uint64_t kMostUploaded = 6 * kMiB;
constexpr std::uint64_t kMostDownloaded = 4 * kMiB;
constexpr std::uint64_t kMostScratch = 16 * kMiB;
/// Taps read each sample many times, and detection each level.
constexpr std::uint64_t kMostSampleReads = 1U << 25U;
constexpr std::uint64_t kMostLevelReads = 1U << 28U;

std::uint64_t spectrum_bytes(const Transform& transform) {
  return std::uint64_t{transform.channels} * transformed_bins(transform) * 2 * transform.real_bytes();
}

void run_stages(const Launch& launch, const FftPlan& fft) {
  const Transform& transform = launch.transform;
  unpack_frames(launch);
  fft.execute(launch);
  make_rows(launch);
  if (transform.pool > 1 || (transform.detects() && transform.rows)) pool_levels(launch);
  if (transform.detects()) detect_peaks(launch);
  tell_host(launch);
}

CudaGraph capture(const Launch& launch, const FftPlan& fft) {
  check(cudaStreamBeginCapture(launch.cuda_stream, cudaStreamCaptureModeThreadLocal), "capture a graph");
  cudaGraph_t graph = nullptr;
  try {
    run_stages(launch, fft);
  } catch (const Error&) {
    // Later plans need the stream.
    cudaStreamEndCapture(launch.cuda_stream, &graph);
    const CudaGraph discarded(graph);
    throw;
  }
  check(cudaStreamEndCapture(launch.cuda_stream, &graph), "capture a graph");
  return CudaGraph(graph);
}

DeviceMemory upload_weights(Device& device, const std::vector<double>& weights, Precision precision) {
  if (weights.empty()) return nullptr;
  return visit_precision(precision, [&]<class Real>(Real) {
    const std::vector<Real> rounded(weights.begin(), weights.end());
    const std::size_t bytes = rounded.size() * sizeof(Real);
    DeviceMemory memory = device.allocate(bytes);
    check(cudaMemcpyAsync(memory.get(), rounded.data(), bytes, cudaMemcpyHostToDevice, device.setup_stream()),
          "upload the window");
    check(cudaStreamSynchronize(device.setup_stream()), "upload the window");
    return memory;
  });
}

}  // namespace

GpuPlan::Graph::Graph(const GpuPlan& plan, std::uint32_t frames)
    : fft(plan.device_, plan.transform, frames, plan.least_bytes_),
      captured(capture(plan.launch_of(frames, plan.device_.setup_stream()), fft)) {
  constexpr std::string_view kAction = "prepare a graph";
  std::size_t roots = 1;
  check(cuGraphGetRootNodes(captured.get(), &unpack_node, &roots), kAction);
  check(cuGraphKernelNodeGetParams(unpack_node, &unpack_parameters), kAction);
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, captured.get(), 0), kAction);
  executable.reset(instance);
  check(cudaGraphUpload(instance, plan.device_.setup_stream()), kAction);
  check(cudaStreamSynchronize(plan.device_.setup_stream()), kAction);
}

GpuPlan::GpuPlan(Device& device, const Transform& planned, const WindowTable& table, std::size_t slots)
    : Plan(planned, table.sums), device_(device) {
  limit_batches();
  allocate(table, slots);
  for (std::uint32_t frames = 1; frames <= max_frames; frames *= 2) graphs_.emplace_back(*this, frames);
  least_bytes_ += graphs_.back().fft.work_bytes();
}

GpuPlan::~GpuPlan() {
  const auto lock = device_.setting_up();
  graphs_.clear();
}

void GpuPlan::limit_batches() {
  const std::uint64_t row_frames = std::min<std::uint64_t>(transform.average, kMostFrames);
  const std::uint64_t scratch_bytes = std::min(kMostScratch, device_.budget().limit() / 16);
  std::uint64_t frames =
      std::min({std::uint64_t{kMostFrames}, scratch_bytes / spectrum_bytes(transform),
                kMostUploaded / transform.sample_bytes() / transform.hop,
                kMostSampleReads / transform.frame_samples() / transform.channels,
                kMostDownloaded * row_frames / std::max<std::uint64_t>(transform.widest_row_bytes(), 1)});
  max_jobs = kMostJobs;
  if (transform.detects()) {
    const std::uint32_t rows = kMostPeaks / transform.detection.max_events;
    max_jobs = std::min(rows / 4, kMostJobs);
    const std::uint64_t row_reads = pooled_values(transform) * transform.detection.neighbours;
    frames = std::min({frames, (rows - 2 * max_jobs) * row_frames, kMostLevelReads * row_frames / row_reads});
  }
  max_frames = std::bit_floor(std::max<std::uint64_t>(frames, 1));
}

/// Each job may end one row that it did not begin, and begin one that it does not end.
std::uint32_t GpuPlan::most_rows(std::uint32_t frames) const {
  return std::min<std::uint64_t>(frames, frames / transform.average + 2 * max_jobs);
}

void GpuPlan::require_possible(std::uint64_t more_bytes) {
  least_bytes_ += more_bytes;
  device_.budget().require_possible(least_bytes_);
}

void GpuPlan::allocate(const WindowTable& table, std::size_t slots) {
  const std::uint64_t rows = most_rows(max_frames);
  const std::uint64_t batch_bytes = max_frames * spectrum_bytes(transform);
  const std::uint64_t staging_bytes = rows * transform.widest_row_bytes();
  require_possible(slots * staging_bytes +
                   (table.weights.size() + 2 * transform.size) * transform.real_bytes());

  const auto scratch = [&](const char* role, bool needed, std::uint64_t bytes) -> const DeviceMemory& {
    require_possible(needed ? bytes : 0);
    return held_.emplace_back(device_.scratch(role, needed ? bytes : 0));
  };
  memory_ = {
      .state = as<BatchState>(scratch("state", true, sizeof(BatchState))),
      .weights = held_.emplace_back(upload_weights(device_, table.weights, transform.precision)).get(),
      .frames = scratch("frames", true, batch_bytes).get(),
      .spectra = scratch("spectra", true, batch_bytes).get(),
      .means = as<double>(scratch("means", transform.front_end.remove_dc,
                                  std::uint64_t{max_frames} * transform.channels * 2 * sizeof(double))),
      .levels = as<double>(
          scratch("levels", needs_levels(transform), rows * transform.spectrum_values() * sizeof(double))),
      .pooled = as<double>(scratch("pooled", transform.detects() && transform.pool > 1,
                                   rows * pooled_values(transform) * sizeof(double))),
      .peak_keys = as<std::uint64_t>(
          scratch("keys", transform.detects(), rows * most_peaks_in_row(transform) * sizeof(std::uint64_t)))};
  for (std::size_t slot = 0; slot < slots; ++slot) {
    staging_.push_back(device_.scratch("slot " + std::to_string(slot), staging_bytes));
  }
}

Launch GpuPlan::launch_of(std::uint32_t frames, cudaStream_t cuda_stream) const {
  return {transform, memory_, frames, most_rows(frames), device_.multiprocessors(), cuda_stream};
}

void GpuPlan::launch(JobTable& table, cudaStream_t cuda_stream) const {
  if (transform.front_end.remove_dc) find_means(launch_of(table.frames, cuda_stream), table);
  const Graph& graph = graphs_.at(std::bit_width(std::max(table.frames, 1U) - 1));
  CUDA_KERNEL_NODE_PARAMS parameters = graph.unpack_parameters;
  std::array<void*, 2> arguments{&table, parameters.kernelParams[1]};
  parameters.kernelParams = arguments.data();
  check(cuGraphExecKernelNodeSetParams(graph.executable.get(), graph.unpack_node, &parameters),
        "start a batch");
  check(cuGraphLaunch(graph.executable.get(), cuda_stream), "start a batch");
}

}  // namespace fftd::gpu
