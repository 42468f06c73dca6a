#include "common/waker.hpp"

#include <sys/eventfd.h>

namespace fftd {

Waker::Waker() : event_(check_system(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd")) {}

void Waker::wake() {
  if (armed_ && armed_.exchange(false)) eventfd_write(event_.get(), 1);
}

void Waker::clear() {
  eventfd_t count = 0;
  eventfd_read(event_.get(), &count);
}

}  // namespace fftd
