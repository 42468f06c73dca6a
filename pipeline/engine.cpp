#include "pipeline/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "pipeline/stream_layout.hpp"

namespace fftd {

Engine::Engine(Backends backends, const Limits& limits, MemoryBudget& memory, Waker& waker)
    : limits_(limits),
      memory_(memory),
      waker_(waker),
      backends_(std::move(backends)),
      planner_(memory, waker) {
  if (backends_.gpu) schedulers_.emplace_back(*backends_.gpu);
  if (backends_.cpu) schedulers_.emplace_back(*backends_.cpu);
  // One thread copies about 6 GB/s, and it takes two I/O threads to bring that in.
  if (const unsigned threads = std::min(usable_cores() / 4, 8U); threads > 0) {
    copiers_ = std::make_unique<WorkerPool>(threads);
  }
}

Engine::~Engine() {
  for (Scheduler& scheduler : schedulers_) {
    for (; scheduler.busy(); std::this_thread::yield()) scheduler.collect(Clock::now());
  }
}

std::shared_ptr<Plan> Engine::warm(const Settings& settings) {
  Backend& backend = backends_.choose(settings);
  const RingSizes rings = copied_ring_sizes(settings.transform);
  memory_.require_possible(rings.bytes() + limits_.max_block_bytes + backend.host_bytes(settings.transform));
  return planner_.plan(backend, settings.transform, PlanEffort::thorough);
}

Stream& Engine::open(const StreamOptions& options) {
  Backend& backend = backends_.choose(options.settings);
  Scheduler& scheduler = scheduler_of(backend);
  if (const auto& failure = scheduler.failure()) throw Error(*failure);
  if (open_streams() >= limits_.max_streams) {
    throw Error(ErrorCode::overloaded,
                fmt::format("{} streams are open, which is limits.max_streams", limits_.max_streams));
  }
  destroy_ended_streams();
  const StreamServices services{memory_, planner_, waker_, limits_.max_block_bytes};
  Stream& stream = *streams_.emplace_back(std::make_unique<Stream>(options, backend, services));
  scheduler.add(stream);
  return stream;
}

void Engine::finish_all(CloseReason reason, TimePoint now) {
  for (const auto& stream : streams_) stream->finish(reason, now);
}

bool Engine::turn(TimePoint now) {
  bool progressed = false;
  for (Scheduler& scheduler : schedulers_) progressed |= scheduler.collect(now);

  // Slots are refilled before results leave, so that the back end works while the sockets do.
  bool idle = !copying_ && !progressed && std::ranges::none_of(schedulers_, &Scheduler::busy);
  copying_ = false;
  for (const auto& stream : streams_) {
    copying_ |= stream->feed(now, copiers_.get(), idle);
    idle = idle && !stream->has_work();
  }
  for (Scheduler& scheduler : schedulers_) progressed |= scheduler.dispatch(now);

  for (const auto& stream : streams_) progressed |= stream->deliver();
  destroy_ended_streams();
  return progressed;
}

bool Engine::check_health(TimePoint now) {
  constexpr auto kAvoidedFor = std::chrono::seconds(10);
  for (Scheduler& scheduler : schedulers_) scheduler.check_health(now);
  return planner_.last_out_of_memory() < now - kAvoidedFor;
}

void Engine::destroy_ended_streams() {
  std::erase_if(streams_, [&](const std::unique_ptr<Stream>& stream) {
    if (!stream->can_be_destroyed()) return false;
    scheduler_of(stream->backend()).remove(*stream);
    return true;
  });
}

Scheduler& Engine::scheduler_of(const Backend& backend) {
  return *std::ranges::find_if(schedulers_,
                               [&](const Scheduler& each) { return &each.backend() == &backend; });
}

bool Engine::needs_polling() const {
  return copying_ || std::ranges::any_of(schedulers_, [](const Scheduler& scheduler) {
           return scheduler.busy() && scheduler.backend().needs_polling();
         });
}

std::size_t Engine::open_streams() const {
  return std::ranges::count_if(streams_, [](const auto& stream) { return !stream->closed(); });
}

std::optional<Error> Engine::failure() const {
  for (const Scheduler& scheduler : schedulers_) {
    if (scheduler.failure()) return scheduler.failure();
  }
  return std::nullopt;
}

}  // namespace fftd
