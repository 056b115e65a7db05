#pragma once

#include <string>
#include <vector>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// Sums products over the letters that the output lacks, as in "bij,bjk->bik". A repeated letter
/// takes a diagonal, "..." stands for any dims, and sizes of 1 broadcast. Without "->", the output
/// has the letters that occur once, in alphabetical order. Operands are contracted two at a
/// time, the cheapest pair first.
Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands);

}  // namespace twingrad
