// The polyphase filter bank. Unpacking weights a frame by this filter and sums its `taps` pieces.
#pragma once

#include <cstdint>
#include <vector>

namespace fftd {

/// The window times a sinc whose pass band is one of `size` channels wide.
std::vector<double> prototype_filter(std::vector<double> window, std::uint32_t size);

}  // namespace fftd
