// How much memory a stream gets, and how its rows are described.
#pragma once

#include "pipeline/framer.hpp"
#include "pipeline/planner.hpp"

namespace fftd {

/// Throws `too_large` for a frame that no limit allows.
RingSizes copied_ring_sizes(const Transform& transform);
RingSizes in_place_ring_sizes(const Transform& transform, std::uint64_t max_block_bytes, std::uint64_t least);

/// What a job multiplies its bins or their power by.
double output_scale(const Plan& plan, const Tuning& tuning, double gain_db);

/// The parts of a result's description that all rows under one tuning share.
ResultInfo describe_rows(const Transform& transform, const Tuning& tuning, BinRange band);

}  // namespace fftd
