// What the card's kernels need to read packed samples.
#pragma once

#include "config/input_settings.hpp"
#include "gpu/grid.cuh"
#include "stages/frames/decode.hpp"

namespace fftd::stages {

/// An item is one sample of one channel, and a tile is the items that a warp takes at once.
constexpr unsigned kItemsPerLane = 4;
constexpr unsigned kTileItems = gpu::kWarp * kItemsPerLane;
/// Their tiles must fit in shared memory.
constexpr unsigned kMostWarps = 8;

/// How the input's items are packed, and which of them a kernel reads.
struct Packing {
  Packing() = default;
  Packing(const InputSettings& samples, std::uint32_t selected_channels)
      : input_channels(samples.channels),
        channels(selected_channels),
        item_bytes(samples.format.bytes()),
        sign_flip(sign_flip_of(samples.format)),
        complex(samples.format.complex),
        big_endian(samples.format.big_endian),
        swap_iq(samples.swap_iq) {}

  /// The usual case: one complex channel in the host's order.
  [[nodiscard]] bool is_plain() const {
    return input_channels == 1 && selected == nullptr && complex && !big_endian && !swap_iq;
  }
  /// Lets the compiler leave out what that case has no use for. Fetching that code would cost a lone block
  /// microseconds.
  template <class Encoded>
  __device__ void assume_plain() {
    selected = nullptr;
    input_channels = channels = 1;
    item_bytes = Encoded::kBits / 4;
    complex = true;
    big_endian = swap_iq = false;
  }

  /// Null if every channel is used.
  const std::uint32_t* selected = nullptr;
  std::uint32_t input_channels = 0, channels = 0, item_bytes = 0, sign_flip = 0;
  bool complex = false, big_endian = false, swap_iq = false;
};

/// A warp's copy of its input. Over the bus, only wide and aligned loads that all start at once are quick.
template <class Encoded>
struct Tile {
  static constexpr unsigned kRounds = kTileItems * 2 * Encoded::kBytes / gpu::kPieceBytes / gpu::kWarp + 1;

  __device__ const std::uint8_t* load(const gpu::JobInput& input, std::uint64_t offset, std::uint32_t bytes) {
    const unsigned lane = threadIdx.x % gpu::kWarp;
    const std::uint32_t lead = offset % gpu::kPieceBytes;
    uint4 loaded[kRounds] = {};
#pragma unroll
    for (unsigned round = 0; round < kRounds; ++round) {
      const std::uint32_t at = (round * gpu::kWarp + lane) * gpu::kPieceBytes;
      if (at >= lead + bytes) continue;
      loaded[round] = *reinterpret_cast<const uint4*>(input.piece(offset - lead + at));
    }
    __syncwarp();
#pragma unroll
    for (unsigned round = 0; round < kRounds; ++round) pieces[round * gpu::kWarp + lane] = loaded[round];
    __syncwarp();
    return reinterpret_cast<const std::uint8_t*>(pieces) + lead;
  }

  uint4 pieces[kRounds * gpu::kWarp];
};

/// One component of the sample that starts at `offset`. It is read byte by byte, since it may lie across the
/// ring's end, which is quick only if the input is on the card.
template <class Real, class Encoded>
__device__ Decoded<Real> decode_in_ring(const gpu::JobInput& input, std::uint64_t offset,
                                        std::uint32_t component, bool big_endian, std::uint32_t sign_flip) {
  constexpr bool kSharesBytes = Encoded::kBits % 8 != 0;
  constexpr int kRead = kSharesBytes ? Encoded::kBits / 4 : Encoded::kBytes;
  if (!kSharesBytes) offset += std::uint64_t{component} * kRead;
  alignas(double) std::uint8_t bytes[kRead];
  for (int i = 0; i < kRead; ++i) bytes[i] = static_cast<std::uint8_t>(input.ring[(offset + i) & input.mask]);
  return decode<Real, Encoded>(bytes, kSharesBytes ? component : 0, big_endian, sign_flip);
}

/// The lanes that have found a sample clipped in the same channel of a job add them up first.
__device__ inline void count_clipped(std::uint32_t* by_channel, std::uint32_t channel) {
  const unsigned alike = __match_any_sync(__activemask(), channel);
  if (static_cast<int>(threadIdx.x % gpu::kWarp) == __ffs(static_cast<int>(alike)) - 1)
    atomicAdd(&by_channel[channel], __popc(alike));
}

}  // namespace fftd::stages
