// Stands in for a GPU back end that cannot start, for the reason in FFTD_TEST_REFUSAL.
#include <cstdlib>
#include <stdexcept>

extern "C" [[gnu::visibility("default")]] void* fftd_create_backend(const void* /*context*/) {
  throw std::runtime_error(std::getenv("FFTD_TEST_REFUSAL"));
}
