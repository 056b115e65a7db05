// The twin check of `compile`: a program against the kernels that were recorded, run one by one.
#pragma once

#include <string>
#include <vector>

#include "twingrad/autograd/compile/record/log.h"

namespace twingrad::detail::compiler {

/// Empty, unless one of the program's `results` differs by more than rounding explains. Then it
/// says how, and the results are replaced by the unfused ones.
std::string compare_with_unfused(const Record& record, const Given& given,
                                 std::vector<Array>& results);

}  // namespace twingrad::detail::compiler
