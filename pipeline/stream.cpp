#include "pipeline/stream.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "pipeline/resident_choice.hpp"

namespace fftd {

Stream::Stream(StreamOptions options, Backend& backend, const StreamServices& services)
    : options_(std::move(options)),
      sample_bytes_(settings().input.sample_bytes()),
      backend_(backend),
      services_(services),
      sizes_(choose_sizes()),
      input_(settings().input, options_.in_place, services.max_block_bytes, credit_bytes(),
             backend.shares_caches(), services.memory, services.waker) {
  for (const ProductSettings& product : settings().products) {
    const auto start = options_.resume.find(product.name);
    products_.emplace_back(products_.size(), product, input_.timeline(),
                           start == options_.resume.end() ? ResumePoint{} : start->second);
  }
  const std::vector<Recipe> recipes = recipes_on(backend, settings());
  lane_ = recipes.front().lane;
  const std::uint64_t beside_rings = options_.in_place ? 0 : credit_bytes();
  std::uint64_t least_bytes = beside_rings + sizes_.memory.bytes();
  for (const Recipe& recipe : recipes) {
    std::vector<Product*> members;
    members.reserve(recipe.products.size());
    for (const std::size_t product : recipe.products) members.push_back(&products_[product]);
    branches_.emplace_back(std::move(members), settings().input.overflow,
                           BatchSizer(backend.frame_time(recipe), recipe.framing().block_frames));
    least_bytes += backend.host_bytes(recipe);
  }
  services.memory.require_possible(least_bytes);
  credit_memory_ = services.planner.reserve_at_once(beside_rings);
  preparing_ =
      services.planner.prepare(backend, recipes, sizes_.memory, options_.doorbell, abandoning_.get_token());
  stir();
}

Stream::Sizes Stream::choose_sizes() const {
  const std::uint64_t block_bytes = services_.max_block_bytes;
  const MemoryBudget& budget = services_.memory;
  // A sender that keeps its samples for another daemon must never have more under way than it keeps.
  const std::uint64_t ample_credit = options_.keep_bytes == 0
                                         ? 4 * block_bytes
                                         : std::clamp(options_.keep_bytes / 2, block_bytes, 4 * block_bytes);
  if (options_.in_place) {
    StreamMemory memory = memory_in_bulk(settings(), block_bytes, options_.ring_bytes, options_.keep_bytes);
    if (settings().input.results == Results::card) move_rows_to_card(memory, settings(), block_bytes);
    if (options_.has_other_transport && !budget.has_plenty_for(memory.bytes()))
      throw Error(ErrorCode::overloaded, "its rings would take the use of limits.memory beyond a quarter");
    return {memory,
            options_.keep_bytes == 0 ? memory.sample_ring : ample_credit + longest_frame_bytes(settings())};
  }
  if (options_.bulk && settings().input.overflow == Overflow::block) {
    // The blocks that are on their way are outside the rings, so those need only half the size.
    const Sizes ample{memory_in_bulk(settings(), block_bytes / 2), ample_credit};
    if (budget.has_plenty_for(ample.memory.bytes() + ample.credit_bytes)) return ample;
  }
  return {memory_for_copies(settings(), block_bytes, budget.is_scarce()), block_bytes};
}

Stream::~Stream() {
  listener_.reset();
  resident_.reset();
  if (resources_) services_.planner.retire(std::move(resources_));
}

void Stream::push(Block block) {
  try {
    input_.push(std::move(block), notices());
  } catch (const Error&) {
    follow_input();
    throw;
  }
  follow_input();
}

void Stream::refuse(std::uint64_t bytes, TimePoint now, GapReason reason) {
  input_.lose(bytes, reason, now);
  follow_input();
}

std::future<std::shared_ptr<const LentBuffer>> Stream::borrow(Descriptor file, std::uint64_t bytes) {
  if (settings().has_products() || settings().input.overflow != Overflow::block)
    throw Error(ErrorCode::bad_settings,
                "only a stream with overflow block and no products can use a buffer");
  if (has_resident())
    throw Error(ErrorCode::bad_settings, "a stream with latency lowest cannot use a buffer");
  const MemoryBudget& budget = services_.memory;
  budget.require_possible(bytes);
  if (!budget.can_spare(bytes))
    throw Error(ErrorCode::overloaded,
                "the buffer would take the use of limits.memory beyond three quarters");
  borrows_ = true;
  return services_.planner.map(backend_, std::move(file), bytes);
}

void Stream::finish(CloseReason reason, TimePoint now) {
  if (close_reason_) return;
  close_reason_ = reason;
  input_.timeline().finish(now);
  follow_input();
}

void Stream::abandon(TimePoint now) {
  close_reason_ = CloseReason::failed;
  input_.timeline().finish(now);
  for (Product& product : products_) product.framer().abandon();
  stir();
  abandoning_.request_stop();
}

void Stream::fail(const Error& error, TimePoint now) {
  if (close_reason_ != CloseReason::failed) failure_ = error;
  abandon(now);
}

void Stream::abandon_at(TimePoint time) {
  abandon_at_ = std::min(abandon_at_, time);
  stir();
}

void Stream::stir() {
  is_idle_ = false;
  if (!std::exchange(is_stirred_, true)) services_.stirred.push_back(this);
}

bool Stream::try_to_rest() {
  is_stirred_ = !is_idle_ || close_reason_ || abandon_at_ != TimePoint::max() || resident_;
  return !is_stirred_;
}

/// Lets each product see what has come, and forgets what all of them have passed.
void Stream::follow_input() {
  std::uint64_t run = UINT64_MAX;
  std::uint64_t position = UINT64_MAX;
  std::uint64_t frame_end = UINT64_MAX;
  may_have_work_ = false;
  stir();
  for (Product& product : products_) {
    Framer& framer = product.framer();
    framer.follow();
    may_have_work_ |= !framer.is_waiting();
    run = std::min(run, framer.run_number());
    position = std::min(position, framer.frames_from());
    frame_end = std::min(frame_end, framer.frames_from() + product.framing().frame_samples);
  }
  input_.timeline().forget_before(run, position, frame_end);
}

Closed Stream::account() const {
  Closed closed{close_reason_.value_or(CloseReason::client),
                {.samples_in = input_.timeline().accepted(),
                 .samples_unused = UINT64_MAX,
                 .samples_dropped = samples_dropped_,
                 .trailing_bytes = input_.received_bytes() % sample_bytes_}};
  Totals& totals = closed.totals;
  for (const Product& product : products_) {
    const ProductTotals own = product.totals(close_reason_ == CloseReason::failed);
    totals.rows_out += own.rows_out;
    totals.samples_unused = std::min(totals.samples_unused, own.samples_unused);
    totals.samples_clipped = std::max(totals.samples_clipped, own.samples_clipped);
    if (settings().has_products()) {
      closed.products[product.name()] = own;
    } else {
      totals.samples_in -= product.framer().samples_shed();
    }
  }
  return closed;
}

std::uint64_t Stream::samples_kept() const {
  if (settings().has_products() || settings().input.overflow == Overflow::block)
    return input_.timeline().accepted();
  const Framer& framer = products_.front().framer();
  return framer.samples_passed() - framer.samples_shed();
}

bool Stream::is_waiting() const { return std::ranges::all_of(products_, &Product::is_waiting); }

/// A stream that is waiting for samples must have them, whatever labels they bring.
bool Stream::is_full_of_labels() const {
  return settings().input.overflow == Overflow::block && input_.timeline().labels() > Input::kUsualLabels &&
         !is_waiting();
}

std::size_t Stream::notices() const {
  std::size_t count = 0;
  for (const Product& product : products_) count += product.framer().notices();
  return count;
}

std::uint64_t Stream::needed_byte() const {
  std::uint64_t needed = input_.received_bytes();
  for (const Product& product : products_) {
    if (!product.framer().has_finished())
      needed = std::min(needed, product.framer().needed_from() * sample_bytes_);
  }
  return needed;
}

std::uint64_t Stream::in_use_from() const {
  std::uint64_t from = needed_byte();
  for (const auto& work : in_flight_) {
    if (!work->done) from = std::min(from, work->job.input_position);
  }
  return from;
}

std::uint64_t Stream::ready_samples() const {
  // However long a lent block is, a back end may count on no more than a ring of samples being in use.
  const std::uint64_t limit = borrows_ ? in_use_from() + resources_->samples.capacity() : UINT64_MAX;
  return std::min(input_.ready_bytes(), limit) / sample_bytes_;
}

void Stream::shed(TimePoint now) {
  const std::uint64_t received = input_.received_bytes();
  const std::uint64_t allowance = services_.max_block_bytes;
  for (const Branch& branch : branches_) {
    for (Product* product : branch.products()) {
      Framer& framer = product->framer();
      const auto deadline = settings().input.deadline;
      bool was_shed = deadline && framer.shed_older_than(now - *deadline, now);
      const std::uint64_t frame_bytes = product->framing().frame_samples * sample_bytes_;
      if (received > framer.frames_from() * sample_bytes_ + frame_bytes + allowance) {
        // Down to half, so that the runs between gaps are long enough to be of use.
        const std::uint64_t keep_from =
            std::min(received - frame_bytes - allowance / 2, input_.newest_block());
        was_shed |= framer.shed_before(keep_from / sample_bytes_, now);
      }
      if (was_shed) branch.realign(*product, now);
    }
  }
}

bool Stream::feed(TimePoint now, WorkerPool* copiers, bool engine_idle) {
  if (now >= abandon_at_) abandon(now);
  if (is_idle_ && !resident_) return false;
  if (settings().input.overflow == Overflow::drop && may_have_work_) shed(now);
  for (Product& product : products_) product.lending();
  std::erase_if(in_flight_, [](const auto& work) { return work->done; });
  if (input_.has_waiting_blocks())
    input_.fill(resources_ ? &resources_->samples : nullptr, needed_byte(), in_use_from(), copiers,
                engine_idle);
  const bool is_copying = input_.copying();
  if (resident_) run_resident(now);
  return is_copying;
}

void Stream::run_resident(TimePoint now) {
  while (resident_->has_room() && has_work()) resident_->submit(take_work(branches_.front(), 1, now));
  try {
    resident_->turn(input_.ready_bytes(), now);
  } catch (const Error& error) {
    resident_.reset();
    fail(error, now);
  }
}

Branch* Stream::next_branch(const std::function<bool(const Plan&)>& welcome) {
  if (!resources_ || !may_have_work_) return nullptr;
  const std::uint64_t ready = ready_samples();
  Branch* hindmost = nullptr;
  std::uint64_t least = UINT64_MAX;
  for (Branch& branch : branches_) {
    const std::optional<std::uint64_t> position = branch.next_job(ready);
    if (!position || *position >= least || (welcome && !welcome(branch.plan()))) continue;
    least = *position;
    hindmost = &branch;
  }
  return hindmost != nullptr && !listener_->congested() ? hindmost : nullptr;
}

std::shared_ptr<Work> Stream::take_work(Branch& branch, std::uint32_t max_frames, TimePoint now) {
  auto work = std::make_shared<Work>();
  work->submitted = now;
  Job& job = work->job;
  job.stream = resources_->state.get();
  job.branch = &branch - branches_.data();
  job.needed_from = needed_byte();
  job.ready_end = ready_samples() * sample_bytes_;
  job.input_position = branch.cut(work, ready_samples(), max_frames) * sample_bytes_;
  if (job.buffer == nullptr) job.input = resources_->samples.at(job.input_position);
  if (job.frames > 0) in_flight_.push_back(work);
  may_have_work_ =
      std::ranges::any_of(products_, [](const Product& product) { return !product.framer().is_waiting(); });
  return work;
}

bool Stream::try_to_open() {
  if (preparing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
  try {
    resources_ = preparing_.get();
    if (!resources_) throw failure_.value_or(Error(ErrorCode::unknown_stream, "the stream was abandoned"));
  } catch (const std::exception& cause) {
    closed_ = true;
    listener_->on_open_failed(error_of_planning(cause, settings()));
    return true;
  }
  for (std::size_t index = 0; index < branches_.size(); ++index) {
    Plan& plan = *resources_->plans[index];
    branches_[index].open(plan);
    for (std::size_t chain = 0; Product* product : branches_[index].products()) {
      const std::vector<CardRing>& on_card = resources_->card_rows;
      product->open(resources_->rows[product->index()],
                    on_card.empty() ? nullptr : &on_card[product->index()], plan.calibrations[chain++],
                    services_.max_block_bytes, services_.waker);
    }
  }
  if (resources_->resident) {
    resident_.emplace(*resources_->resident, products_.front());
  } else if (has_resident()) {
    fall_back_to_usual(options_, resources_->why_no_resident);
  }
  listener_->on_opened(*resources_);
  resources_->files.clear();
  return true;
}

/// Passes the gap that is next for a product, unless it must wait for others. One reader of all products gets
/// the input's gaps in step with them, but under `drop` none waits for one whose rows lie unread.
bool Stream::try_to_pass_gap(Product& product) {
  const Crossing crossing = *product.next_gap();
  const auto has_come_to_it = [&](const Product& other) {
    return other.next_gap() != nullptr && other.next_gap()->gap == crossing.gap;
  };
  const auto is_awaited = [&](const Product& other) {
    return !has_come_to_it(other) &&
           (settings().input.overflow == Overflow::block || !other.waits_for_reader());
  };
  const bool in_step = options_.one_reader && !crossing.shed && !crossing.gap->announced;
  if (in_step && std::ranges::any_of(products_, is_awaited)) return false;

  std::vector<std::size_t> passed;
  Gap gap;
  for (Product& each : products_) {
    if (in_step ? !has_come_to_it(each) : &each != &product) continue;
    each.end_run(*listener_);
    gap = each.pass_gap(close_reason_ == CloseReason::failed);
    passed.push_back(each.index());
  }
  if (!std::exchange(crossing.gap->announced, true)) {
    if (gap.product.empty()) samples_dropped_ += gap.samples;
    listener_->on_gap(gap);
  }
  for (const std::size_t index : passed) listener_->on_gap_passed(index, gap);
  return true;
}

void Stream::hear_from_steps(Job& job) {
  for (const StepTime& time : std::exchange(job.step_times, {})) listener_->on_step_timed(time);
  if (!job.failure.empty()) fail({ErrorCode::backend_failed, std::exchange(job.failure, {})}, Clock::now());
}

/// Delivers one of a product's results or gaps. False if none can leave yet.
bool Stream::deliver_next(std::size_t index) {
  Product& product = products_[index];
  const bool queued = product.queue_gaps();
  if (product.next_gap() != nullptr) return try_to_pass_gap(product) || queued;
  if (product.has_finished_work()) hear_from_steps(product.finished_job());
  if (close_reason_ == CloseReason::failed && product.has_finished_work() && !product.may_have_left()) {
    product.discard_result();
  } else if (product.has_result()) {
    product.write_result(*listener_);
  } else {
    return (resident_ && close_reason_ != CloseReason::failed && product.forecast_result(*listener_)) ||
           queued;
  }
  return true;
}

bool Stream::deliver(TimePoint until) {
  if (closed_ || is_idle_) return false;
  if (!resources_) return try_to_open();
  bool delivered = false;
  // While nobody reads, gaps stay with the framers, where those that touch are joined.
  for (std::size_t with_nothing = 0; with_nothing < products_.size() && !listener_->congested();) {
    const bool progressed = deliver_next(next_to_deliver_);
    if (++next_to_deliver_ == products_.size()) next_to_deliver_ = 0;
    with_nothing = progressed ? 0 : with_nothing + 1;
    if (!progressed) continue;
    delivered = true;
    if (Clock::now() > until) break;
  }
  if (input_.holds_labels()) {
    follow_input();
    input_.release_labels(notices());
  }
  if (listener_->congested()) return delivered;
  if (close_reason_ != CloseReason::failed) {
    for (Product& product : products_) product.note_if_answered();
  }
  is_idle_ = is_waiting() && !input_.has_waiting_blocks() && !input_.copying();
  delivered |= acknowledge();
  if (!close_reason_ || !std::ranges::all_of(products_, &Product::drained) || unacknowledged_bytes() > 0)
    return delivered;
  closed_ = true;
  resident_.reset();
  for (Product& product : products_) product.end_run(*listener_);
  if (failure_) listener_->on_failure(*failure_);
  listener_->on_closed(account());
  return true;
}

std::optional<Head> Stream::head() const {
  // The ring does not have the samples of a lent buffer.
  if (!resources_ || close_reason_ || resident_ || borrows_ || !is_waiting()) return std::nullopt;
  return Head{*resources_->state, lane_, needed_byte(), input_.ready_bytes()};
}

bool Stream::acknowledge() {
  const bool settled = options_.tells_settled && input_.blocks() > settled_blocks_ && is_waiting();
  std::uint64_t consumed = input_.received_bytes();
  if (options_.in_place) {
    consumed = in_use_from();
  } else if (settings().input.overflow == Overflow::block) {
    consumed = input_.ready_bytes();
    if (is_full_of_labels())
      consumed = std::min(consumed, input_.timeline().end_of_labels(Input::kUsualLabels) * sample_bytes_);
    // An ack costs as much as a result, so small blocks share one while the engine is busy anyway.
    const bool small = consumed < acknowledged_bytes_ + services_.max_block_bytes / 16;
    if (small && !is_waiting()) return false;
  }
  if (consumed <= acknowledged_bytes_ && !settled) return false;
  acknowledged_bytes_ = std::max(acknowledged_bytes_, consumed);
  if (settled) settled_blocks_ = input_.blocks();
  listener_->on_ack(acknowledged_bytes_, settled ? std::optional(settled_blocks_) : std::nullopt);
  return true;
}

bool Stream::can_be_destroyed() {
  return closed_ && !input_.copying() && std::ranges::none_of(products_, &Product::lending);
}

}  // namespace fftd
