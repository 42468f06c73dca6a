#include "pipeline/row_ring.hpp"

#include <cassert>

namespace fftd {

void RowLoan::GiveBack::operator()(Ticket* ticket) const {
  // The ticket may be gone as soon as it is marked.
  Waker& waker = *ticket->waker;
  ticket->returned = true;
  waker.wake();
}

bool RowRing::lending() {
  while (!tickets_.empty() && tickets_.front().returned) {
    returned_ = tickets_.front().end;
    tickets_.pop_front();
  }
  return !tickets_.empty();
}

std::byte* RowRing::claim(std::uint64_t bytes) {
  assert(bytes <= free_bytes());
  return ring_.at(std::exchange(claimed_, claimed_ + bytes));
}

RowLoan RowRing::lend(std::uint64_t bytes) {
  assert(lent_ + bytes <= claimed_);
  const std::uint64_t position = std::exchange(lent_, lent_ + bytes);
  RowLoan::Ticket& ticket = tickets_.emplace_back();
  ticket.end = lent_;
  ticket.waker = &waker_;
  return {{ring_.at(position), bytes}, position, decltype(RowLoan::ticket)(&ticket)};
}

}  // namespace fftd
