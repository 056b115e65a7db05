#pragma once

#include <string>

namespace twingrad {

/// The instruction set that the CPU kernels use on this machine: "AVX3" (AVX-512), "AVX2", "SSE4",
/// "NEON", or a name for plain scalar code.
std::string simd_target();

}  // namespace twingrad
