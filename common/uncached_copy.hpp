#pragma once

#include <cstddef>
#include <span>

namespace fftd {

/// A memcpy for bytes that no core will read again. It writes them straight to memory, so the target is not
/// fetched first, and a device that reads it need not wait for a core's cache.
void copy_past_caches(std::span<const std::byte> bytes, std::byte* target);

}  // namespace fftd
