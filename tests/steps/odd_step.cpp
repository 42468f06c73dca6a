// A step that offers one back end, claims a version that is yet to come, spoils the start of each call, or
// crashes. VARIANT says which.
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "fftd/step.h"

namespace {

constexpr std::string_view kVariant = VARIANT;

int copy_complex64(void*, const fftd_step_call* call, char*) {
  if (kVariant == "crashing") std::abort();
  std::memcpy(call->output, call->input,
              8 * call->items * call->input_shape.channels * call->input_shape.length);
  if (kVariant == "forgetful") std::memset(call->output, 0, 8);
  return 0;
}

int do_nothing(void*, const fftd_step_call*, char*) { return 0; }

}  // namespace

const fftd_step* fftd_step_definition() {
  static const fftd_step step{
      .version = kVariant == "later_version" ? FFTD_STEP_VERSION + 1 : FFTD_STEP_VERSION,
      .run_on_cpu = kVariant == "gpu_alone" ? nullptr : copy_complex64,
      .run_on_gpu = kVariant == "gpu_alone" ? do_nothing : nullptr};
  return &step;
}
