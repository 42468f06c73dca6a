// How the resident kernel takes a frame across the bus.
#pragma once

#include "stages/resident/gpu_protocol.cuh"

namespace fftd::stages::resident {

/// Each thread has one. The blocks take tiles in turn, as they reach the ring, and each decodes one
/// while its next is on the bus. Reading columns directly would take up to half as long again, since the bus
/// is slow with pieces of under 128 bytes.
template <class Real>
class Loader {
 public:
  __device__ Loader(const Task& task, const Stay& stay, std::byte* shared)
      : task_(task),
        split_(task.split),
        stay_(stay),
        listener_(task, stay),
        command_(*reinterpret_cast<std::uint32_t*>(shared)),
        packed_(reinterpret_cast<uint4*>(shared + split_.exchange_at())) {}

  /// Leaves the block's tiles in the task's `decoded`. False if the kernel must leave.
  __device__ __forceinline__ bool load(std::uint64_t frame) {
    const std::uint64_t offset = stay_.course.input_of(frame) % task_.sample_ring_bytes;
    const std::uint32_t lead = offset % kLoadBytes;
    const std::byte* source = task_.samples + offset - lead;
    const std::uint32_t first_new = task_.is_floating ? 0 : stay_.course.repeated_in(frame);
    std::uint32_t flaws = 0;
    std::uint32_t tile = blockIdx.x;
    for (std::uint32_t ready = 0; ready < split_.tiles();) {
      if (threadIdx.x == 0) command_ = listener_.wait_for_tiles(frame, ready);
      __syncthreads();
      ready = command_;
      if (ready == Listener::kLeave) return false;
      Pieces pieces = {};
      if (tile < ready) fetch(source, tile, lead, pieces);
      __syncthreads();
      for (; tile < ready; tile += split_.blocks) {
        put_down(lead, pieces);
        if (tile + split_.blocks < ready) fetch(source, tile + split_.blocks, lead, pieces);
        __syncthreads();
        flaws += decode_tile(tile, lead, first_new);
        __syncthreads();
      }
    }
    // Only now, since a stay that ends in mid-frame leaves all of it to the next.
    if (flaws > 0)
      atomicAdd(&(task_.is_floating ? task_.meeting->spoiled : task_.meeting->clipped)[frame % 2], flaws);
    return true;
  }

 private:
  /// The widest sample is one piece, and a tile may start within another.
  static constexpr unsigned kMostPieces = Split::kInTile + 1;
  using Pieces = uint4[kMostPieces];

  [[nodiscard]] __device__ std::uint32_t piece_in(unsigned turn) const {
    return turn * split_.threads + threadIdx.x;
  }
  [[nodiscard]] __device__ bool is_in_tile(unsigned turn, std::uint32_t lead) const {
    return piece_in(turn) * kLoadBytes < lead + split_.tile_bytes();
  }

  __device__ __forceinline__ void fetch(const std::byte* source, std::uint32_t tile, std::uint32_t lead,
                                        Pieces& pieces) const {
    const auto* first = reinterpret_cast<const uint4*>(source + tile * split_.tile_bytes());
#pragma unroll
    for (unsigned turn = 0; turn < kMostPieces; ++turn) {
      if (is_in_tile(turn, lead)) pieces[turn] = __ldcv(first + piece_in(turn));
    }
  }

  __device__ __forceinline__ void put_down(std::uint32_t lead, const Pieces& pieces) const {
#pragma unroll
    for (unsigned turn = 0; turn < kMostPieces; ++turn) {
      if (is_in_tile(turn, lead)) packed_[piece_in(turn)] = pieces[turn];
    }
  }

  /// Returns the count of this thread's flawed samples from `first_new` on.
  __device__ __forceinline__ std::uint32_t decode_tile(std::uint32_t tile, std::uint32_t lead,
                                                       std::uint32_t first_new) const {
    if (task_.is_floating) {
      return task_.component_bits == 32 ? decode_as<Encoding<32, true>>(tile, lead, first_new)
                                        : decode_as<Encoding<64, true>>(tile, lead, first_new);
    }
    switch (task_.component_bits) {
      case 4: return decode_as<Encoding<4, false>>(tile, lead, first_new);
      case 8: return decode_as<Encoding<8, false>>(tile, lead, first_new);
      case 12: return decode_as<Encoding<12, false>>(tile, lead, first_new);
      case 16: return decode_as<Encoding<16, false>>(tile, lead, first_new);
      case 24: return decode_as<Encoding<24, false>>(tile, lead, first_new);
      default: return decode_as<Encoding<32, false>>(tile, lead, first_new);
    }
  }

  template <class Encoded>
  __device__ __forceinline__ std::uint32_t decode_as(std::uint32_t tile, std::uint32_t lead,
                                                     std::uint32_t first_new) const {
    const unsigned real_at = task_.swap_iq ? 1 : 0;
    const unsigned imaginary_at = task_.is_complex ? 1 - real_at : 0;
    const auto bias = static_cast<Real>(task_.bias);
    // All are read before any is written, so that the reads overlap.
    Decoded<Real> real[Split::kInTile];
    Decoded<Real> imaginary[Split::kInTile];
    const auto read = [&](bool big_endian) {
#pragma unroll
      for (unsigned turn = 0; turn < Split::kInTile; ++turn) {
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(packed_) + lead +
                            (turn * split_.threads + threadIdx.x) * split_.sample_bytes;
        real[turn] = decode<Real, Encoded>(bytes, real_at, big_endian, task_.sign_flip);
        imaginary[turn] = decode<Real, Encoded>(bytes, imaginary_at, big_endian, task_.sign_flip);
      }
    };
    task_.big_endian ? read(true) : read(false);
    std::uint32_t flaws = 0;
#pragma unroll
    for (unsigned turn = 0; turn < Split::kInTile; ++turn) {
      const std::uint32_t sample = tile * split_.tile_samples() + turn * split_.threads + threadIdx.x;
      static_cast<Bin<Real>*>(task_.decoded)[sample] = {real[turn].value + bias,
                                                        task_.is_complex ? imaginary[turn].value + bias : 0};
      flaws += (real[turn].flawed || imaginary[turn].flawed) && sample >= first_new ? 1 : 0;
    }
    return flaws;
  }

  const Task& task_;
  const Split& split_;
  const Stay& stay_;
  Listener listener_;
  /// These two are the block's.
  std::uint32_t& command_;
  uint4* const packed_;
};

}  // namespace fftd::stages::resident
