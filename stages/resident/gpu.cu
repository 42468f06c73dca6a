// Starts the resident kernel, and keeps it out of the way of calls that wait for the whole card.
#include "gpu/gpu_resident.hpp"
#include "stages/resident/gpu_kernel.cuh"
#include "stages/window/stage.hpp"

namespace fftd::stages::resident {
namespace {

template <class Real>
__global__ void __launch_bounds__(Split::kMostThreads, 1)
    stay_resident(const __grid_constant__ Task task, const __grid_constant__ Stay stay) {
  extern __shared__ uint4 shared_memory[];
  ResidentThread<Real>(task, stay, reinterpret_cast<std::byte*>(shared_memory)).run();
}

template <class Real>
class GpuResident final : public Resident {
 public:
  GpuResident(gpu::Device& device, const Attachment& stream, const gpu::GpuStreamState& state,
              const std::shared_ptr<Doorbell>& rung)
      : Resident(rung),
        device_(device),
        task_(*stream.branches.front().chain, stream.branches.front().plan->calibrations.front()) {
    task_.samples = state.pinned_samples();
    task_.rows = state.first_pinned_rows();
    task_.sample_ring_bytes = stream.samples.capacity();
    task_.row_ring_bytes = stream.branches.front().rows.front()->capacity();
    task_.signals = hold<ResidentSignals>(device.pin(std::as_writable_bytes(std::span(signals.get(), 1))));
    task_.doorbell = hold<Doorbell>(device.pin(std::as_writable_bytes(std::span(doorbell.get(), 1))));
    task_.meeting = hold<Meeting>(device.allocate(sizeof(Meeting)));
    task_.decoded = hold<void>(device.allocate(sizeof(Bin<Real>) * task_.split.size));
    task_.halfway = hold<void>(device.allocate(sizeof(Bin<Real>) * task_.split.size));
    if (const auto* window = stream.branches.front().chain->find<Window>())
      task_.weights = upload(window->weights());

    const auto lock = device.setting_up();
    cuda_stream_ = device.make_stream(Lane::short_frames);
    gpu::check(cudaFuncSetAttribute(stay_resident<Real>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    static_cast<int>(device.most_shared_bytes())),
               "load the resident kernel");
    // A stay that ends at once loads the kernel, which would otherwise hold up the data thread.
    launch({.end_frame = 0});
    const gpu::Device::ShareLock share(device);
    gpu::check(cudaStreamSynchronize(cuda_stream_.get()), "try the resident kernel");
  }

  ~GpuResident() override {
    const auto lock = device_.setting_up();
    const gpu::Device::ShareLock share(device_);
    if (const cudaError_t status = cudaStreamSynchronize(cuda_stream_.get()); status != cudaSuccess)
      gpu::log_failure_to_free(status);
    cuda_stream_.reset();
  }

  void start(const Stay& stay) override {
    device_.select();
    launch(stay);
  }

  void check_health() override {
    device_.select();
    const gpu::Device::ShareLock share(device_);
    const CUresult status = cuStreamQuery(cuda_stream_.get());
    if (status != CUDA_ERROR_NOT_READY) gpu::check(status, "run the resident kernel");
  }

  /// Set-up comes as a run of calls, so the kernel waits for a pause in them.
  bool may_stay(TimePoint now) override {
    if (device_.is_setting_up()) may_stay_from_ = now + std::chrono::milliseconds(2);
    return now >= may_stay_from_;
  }

 private:
  template <class Value>
  Value* hold(std::shared_ptr<std::byte> memory) {
    return reinterpret_cast<Value*>(memory_.emplace_back(std::move(memory)).get());
  }

  const Real* upload(const std::vector<double>& weights) {
    const std::vector<Real> values(weights.begin(), weights.end());
    auto* on_card = hold<Real>(device_.allocate(values.size() * sizeof(Real)));
    const auto lock = device_.setting_up();
    gpu::check(cudaMemcpyAsync(on_card, values.data(), values.size() * sizeof(Real), cudaMemcpyHostToDevice,
                               device_.setup_stream()),
               "upload a window");
    gpu::check(cudaStreamSynchronize(device_.setup_stream()), "upload a window");
    return on_card;
  }

  void launch(const Stay& stay) {
    const gpu::Device::ShareLock share(device_);
    const Split& split = task_.split;
    stay_resident<Real>
        <<<split.blocks, split.threads, split.shared_bytes(), cuda_stream_.get()>>>(task_, stay);
    gpu::check(cudaGetLastError(), "start the resident kernel");
  }

  gpu::Device& device_;
  Task task_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  gpu::CudaStream cuda_stream_;
  TimePoint may_stay_from_;
};

}  // namespace
}  // namespace fftd::stages::resident

namespace fftd::gpu {

/// Its blocks wait for one another, so all must fit on the card at once, beside the work of other streams.
std::string obstacle_to_resident(const Device& device, const Chain& chain, std::size_t others) {
  constexpr std::size_t kMostResidents = 4;
  constexpr unsigned kMultiprocessorsForEach = 32;
  const std::size_t most =
      std::min<std::size_t>(device.multiprocessors() / kMultiprocessorsForEach, kMostResidents);
  if (others >= most) {
    const std::string has = "the daemon's " + std::to_string(device.multiprocessors()) + " multiprocessors";
    return most == 0 ? has + " are too few"
                     : "other streams hold every place; " + has + " give " + std::to_string(most);
  }
  if (stages::resident::Split(chain).shared_bytes() > device.most_shared_bytes())
    return "this card has too little shared memory for that size and precision";
  return {};
}

std::unique_ptr<Resident> make_resident(Device& device, const Attachment& stream, const GpuStreamState& state,
                                        const std::shared_ptr<Doorbell>& doorbell) {
  return visit_precision(
      stream.branches.front().chain->shape().precision, [&]<class Real>(Real) -> std::unique_ptr<Resident> {
        return std::make_unique<stages::resident::GpuResident<Real>>(device, stream, state, doorbell);
      });
}

}  // namespace fftd::gpu
