#include "pipeline/crossover.hpp"

#include <algorithm>
#include <array>
#include <thread>

namespace fftd {
namespace {

constexpr std::uint32_t kSmallest = 2048;
constexpr std::uint32_t kLargest = 65536;

Clock::duration median_frame_time(Backend& backend, std::uint32_t size) {
  const Transform transform{.size = size, .hop = size};
  const std::shared_ptr<Plan> plan = backend.make_plan(transform, PlanEffort::quick);
  const MirroredRing samples(make_sealed_file(transform.frame_bytes()));
  const MirroredRing rows(make_sealed_file(transform.widest_row_bytes()));
  const std::unique_ptr<StreamState> state = backend.attach(*plan, samples, rows);

  Job job{.stream = state.get(),
          .span = {.frames = 1, .rows = 1},
          .input = samples.at(0),
          .output = rows.at(0),
          .band = {0, size}};
  Batch batch{.plan = plan.get(), .jobs = {&job}, .frames = 1, .alone = true};
  std::array<Clock::duration, 31> times{};
  for (Clock::duration& time : times) {
    const TimePoint start = Clock::now();
    backend.submit(0, batch);
    while (!backend.finished(0)) std::this_thread::yield();
    time = Clock::now() - start;
    job.input_position += transform.frame_bytes();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

std::uint64_t measure_crossover(Backend& gpu, Backend& cpu) {
  std::uint32_t size = kSmallest;
  while (size < kLargest && median_frame_time(cpu, size) < median_frame_time(gpu, size)) size *= 2;
  return size;
}

}  // namespace fftd
