// What the resident kernel is told of its stream.
//
// The blocks first take a frame across the bus in tiles of consecutive samples, and decode it. They then see
// it as a matrix whose lines are consecutive samples. Each transforms some columns, then some lines of the
// outcome, and writes their bins to the host.
#pragma once

#include <bit>

#include "pipeline/resident.hpp"
#include "stages/frames/decode.hpp"
#include "stages/frames/stage.hpp"
#include "stages/gain/stage.hpp"
#include "stages/rows/stage.hpp"

namespace fftd::stages::resident {

/// Over the bus, only wide and aligned loads are quick.
constexpr std::uint32_t kLoadBytes = 16;

/// How a frame is shared out.
struct Split {
  /// So many give a block 128 bytes of neighbouring bins to write at the largest size.
  static constexpr std::uint32_t kMostInBlock = 4096;
  static constexpr std::uint32_t kMostThreads = kMostInBlock / 16;
  /// A thread's share of a tile. With fewer the bus would idle, and more would take longer to decode.
  static constexpr std::uint32_t kInTile = 4;

  explicit Split(const Chain& chain)
      : size(chain.frame_shape().spectrum.size),
        height(1U << (std::countr_zero(size) / 2)),
        width(size / height),
        blocks(std::max(size / kMostInBlock, 1U)),
        threads(size / blocks / 16),
        sample_bytes(chain.input.sample_bytes()),
        bin_bytes(2 * chain.frame_shape().real_bytes()) {}

  [[nodiscard]] FFTD_INLINE std::uint32_t columns_in_block() const { return width / blocks; }
  [[nodiscard]] FFTD_INLINE std::uint32_t lines_in_block() const { return height / blocks; }
  [[nodiscard]] FFTD_INLINE std::uint32_t tile_samples() const { return threads * kInTile; }
  [[nodiscard]] FFTD_INLINE std::uint32_t tile_bytes() const { return tile_samples() * sample_bytes; }
  [[nodiscard]] FFTD_INLINE std::uint32_t tiles() const { return blocks * (16 / kInTile); }

  // Shared memory holds a command, 256 roots, and the exchange. A tile lies there first, and is never longer.
  [[nodiscard]] FFTD_INLINE static std::uint32_t roots_at() { return kLoadBytes; }
  [[nodiscard]] FFTD_INLINE std::uint32_t exchange_at() const { return roots_at() + 256 * bin_bytes; }
  [[nodiscard]] std::uint32_t shared_bytes() const {
    return exchange_at() + (size / blocks + columns_in_block()) * bin_bytes;
  }

  std::uint32_t size, height, width, blocks, threads, sample_bytes, bin_bytes;
};

/// What the blocks share on the card. It starts as zeros. A block may be one frame ahead of another, so there
/// are two of whatever belongs to a frame.
struct Meeting {
  /// What the first block has heard from the host, for the others.
  alignas(kPolledAlignment) std::uint64_t news;
  /// These two count blocks, over all frames.
  alignas(kPolledAlignment) std::uint32_t at_barrier;
  alignas(kPolledAlignment) std::uint32_t finished;
  std::uint32_t clipped[2];
  std::uint32_t spoiled[2];
  std::uint64_t began_ns[2];
  /// Where the last stay ended.
  std::uint64_t next_frame;
};

struct Task {
  /// The pointers are left to the caller.
  Task(const Chain& chain, const Calibration& calibration)
      : split(chain),
        row_format(chain.find<Rows>()->format),
        is_power(chain.shape().kind == ValueKind::level),
        component_bits(chain.input.format.component_bits),
        sign_flip(sign_flip_of(chain.input.format)),
        is_floating(chain.input.format.kind == NumberKind::floating),
        is_complex(chain.input.format.complex),
        big_endian(chain.input.format.big_endian),
        swap_iq(chain.input.swap_iq),
        bias(zero_bias(chain.input)),
        // Nothing that a resident covers changes with the tuning.
        scale(chain.layout({}).scale * calibration.scale *
              (channel_gains(chain).empty() ? 1 : channel_gains(chain).front())) {}

  Split split;
  RowFormat row_format;
  bool is_power;
  std::uint32_t component_bits, sign_flip;
  bool is_floating, is_complex, big_endian, swap_iq;
  double bias, scale;

  // On the host. Each ring is mapped twice in a row.
  const std::byte* samples = nullptr;
  std::byte* rows = nullptr;
  std::uint64_t sample_ring_bytes = 0, row_ring_bytes = 0;
  ResidentSignals* signals = nullptr;
  Doorbell* doorbell = nullptr;

  // On the card, in the stream's precision.
  Meeting* meeting = nullptr;
  /// Null for no window.
  const void* weights = nullptr;
  /// A frame as it is decoded, and between its passes.
  void* decoded = nullptr;
  void* halfway = nullptr;
};

}  // namespace fftd::stages::resident
