// The text that `Compiled::explain` returns.
#pragma once

#include <string>
#include <vector>

#include "twingrad/autograd/compile/run/cache.h"

namespace twingrad::detail::compiler {

/// A line for each group and kernel, and the totals beside those of the kernels as they were
/// recorded. A step moves each element that it reads or stores once.
std::string listing(const std::vector<ProgramCache::Event>& events);

}  // namespace twingrad::detail::compiler
