#include "pipeline/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "pipeline/card_choice.hpp"
#include "pipeline/resident_choice.hpp"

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

std::vector<std::shared_ptr<Plan>> Engine::warm(const Settings& settings) {
  Backend& backend = backends_.choose(settings);
  const std::vector<Recipe> recipes = recipes_on(backend, settings);
  std::uint64_t bytes =
      memory_for_copies(settings, limits_.max_block_bytes).bytes() + limits_.max_block_bytes;
  for (const Recipe& recipe : recipes) bytes += backend.host_bytes(recipe);
  memory_.require_possible(bytes);
  std::vector<std::shared_ptr<Plan>> plans;
  try {
    for (const Recipe& recipe : recipes)
      plans.push_back(planner_.plan(backend, recipe, PlanEffort::thorough));
  } catch (const Error& error) {
    throw error_of_planning(error, settings);
  }
  return plans;
}

Stream& Engine::open(StreamOptions options) {
  Backend& backend = choose_backend_and_results(backends_, options);
  Scheduler& scheduler = scheduler_of(backend);
  if (const auto& failure = scheduler.failure()) throw Error(*failure);
  if (open_streams() >= limits_.max_streams) {
    throw Error(ErrorCode::overloaded,
                fmt::format("{} streams are open, which is limits.max_streams", limits_.max_streams));
  }
  destroy_ended_streams();
  choose_latency(backend, stirred_, options);
  const StreamServices services{memory_, planner_, waker_, limits_.max_block_bytes, stirred_};
  Stream& stream = *streams_.emplace_back(std::make_unique<Stream>(std::move(options), backend, services));
  scheduler.add(stream);
  return stream;
}

bool Engine::turn(TimePoint now) {
  bool progressed = false;
  for (Scheduler& scheduler : schedulers_) progressed |= scheduler.collect(now);

  // Slots are refilled before results leave, so that the back end works while the sockets do.
  bool idle = !copying_ && !progressed && std::ranges::none_of(schedulers_, &Scheduler::busy);
  copying_ = false;
  must_look_again_ = false;
  for (Stream* stream : stirred_) {
    copying_ |= stream->feed(now, copiers_.get(), idle);
    idle = idle && !stream->has_work();
    must_look_again_ |= stream->has_resident() && stream->backend().needs_polling();
  }
  for (Scheduler& scheduler : schedulers_) progressed |= scheduler.dispatch(stirred_, now);

  TimePoint time = Clock::now();
  // NOLINTNEXTLINE(modernize-loop-convert): a listener may stir another stream
  for (std::size_t index = 0; index < stirred_.size(); ++index) progressed |= deliver(*stirred_[index], time);
  for (Scheduler& scheduler : schedulers_) scheduler.offer_heads(stirred_, time);
  std::erase_if(stirred_, [](Stream* stream) { return stream->try_to_rest(); });
  destroy_ended_streams();
  return progressed;
}

/// Shares out the data thread, whose time a stream that is rich in results or events could take. `now` is
/// kept up to date.
bool Engine::deliver(Stream& stream, TimePoint& now) {
  constexpr auto kLongDelivery = std::chrono::microseconds(100);
  constexpr auto kLately = std::chrono::milliseconds(50);
  if (now < stream.paused_until) {
    must_look_again_ = true;
    return false;
  }
  if (!stream.deliver(now + kLongDelivery)) return false;
  const Clock::duration took = Clock::now() - now;
  now += took;
  if (std::exchange(last_to_deliver_, &stream) != &stream) last_delivery_by_another_ = last_delivery_;
  last_delivery_ = now;
  // The cap is for a delivery that seems long only because the thread lost its core.
  if (took > kLongDelivery && now - last_delivery_by_another_ < kLately)
    stream.paused_until = now + std::min<Clock::duration>(took, 20 * kLongDelivery);
  return true;
}

void Engine::warm_up(TimePoint now) {
  for (Scheduler& scheduler : schedulers_) scheduler.warm_up(now);
}

bool Engine::check_health(TimePoint now) {
  constexpr auto kAvoidedFor = std::chrono::seconds(10);
  for (Scheduler& scheduler : schedulers_) scheduler.check_health(now);
  return planner_.last_out_of_memory() < now - kAvoidedFor;
}

void Engine::destroy_ended_streams() {
  std::erase_if(stirred_, [&](Stream* stream) {
    if (!stream->can_be_destroyed()) return false;
    scheduler_of(stream->backend()).remove(*stream);
    std::erase_if(streams_, [&](const auto& owned) { return owned.get() == stream; });
    return true;
  });
}

Scheduler& Engine::scheduler_of(const Backend& backend) {
  return *std::ranges::find_if(schedulers_,
                               [&](const Scheduler& each) { return &each.backend() == &backend; });
}

bool Engine::needs_polling() const {
  return copying_ || must_look_again_ || std::ranges::any_of(schedulers_, [](const Scheduler& scheduler) {
           return scheduler.busy() && scheduler.backend().needs_polling();
         });
}

bool Engine::has_batches_in_flight() const { return std::ranges::any_of(schedulers_, &Scheduler::busy); }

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
