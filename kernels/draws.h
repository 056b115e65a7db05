// How a random kernel gets its part of a generator's stream.
#pragma once

#include "twingrad/core/random.h"
#include "twingrad/kernels/kernel.h"

namespace twingrad::detail {

/// Counters are claimed when a random kernel runs, so running it again draws new numbers.
inline RandomState claim_draws(const Attrs& attrs, std::int64_t count) {
  Generator generator = attrs.payload.as<Generator>();
  return generator.advance(count);
}

}  // namespace twingrad::detail
