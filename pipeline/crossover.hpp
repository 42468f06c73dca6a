#pragma once

#include "pipeline/backend.hpp"

namespace fftd {

/// The least power of two at which one `cf32` frame comes back sooner from `gpu` than from `cpu`.
/// Both must be idle. It is at most 65,536: from there on, a stream's rate outweighs a lone frame's delay.
std::uint64_t measure_crossover(Backend& gpu, Backend& cpu);

}  // namespace fftd
