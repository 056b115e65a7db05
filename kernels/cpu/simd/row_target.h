// A kernel that goes row by row leaves half of an AVX-512 vector empty, and straddles cache lines,
// on rows that AVX2 vectors would fill. It takes those with its AVX2 build.
#pragma once

#include <cstdint>

#include "twingrad/kernels/table.h"

namespace twingrad::detail::cpu {

/// False unless the machine's best target is AVX-512.
bool prefers_avx2(std::int64_t row_bytes);

using AddKernels = void (*)(KernelTable& table);

/// Adds kernels that choose by the rows of their first input with two dims or more. `avx2` may be
/// null.
void add_by_row_width(KernelTable& table, AddKernels best, AddKernels avx2);

}  // namespace twingrad::detail::cpu
