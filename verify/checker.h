// The checks behind `gradcheck`, and the search for the op at fault.
#pragma once

#include "twingrad/verify/gradcheck.h"

namespace twingrad::detail {

/// `gradcheck` without the search for the op at fault. A function with nothing to differentiate has
/// only its value checked, and gives a report with no orders.
CheckReport run_checks(const Function& f, const std::vector<Tensor>& inputs,
                       const CheckOptions& options, bool diagnoses);

/// Fills in `report.finding->op`: the first recorded op of `f` that fails the checks by itself, on
/// the values that it met.
void find_op_at_fault(const Function& f, const std::vector<Tensor>& inputs,
                      const CheckOptions& options, CheckReport& report);

/// Both of the above, for inputs and outputs of either kind.
CheckReport check_and_blame(const Function& f, const std::vector<Value>& inputs,
                            const CheckOptions& options);

/// The positions that `options.wrt` means, checked.
std::vector<std::size_t> variables_of(const std::vector<Tensor>& inputs,
                                      const CheckOptions& options);

}  // namespace twingrad::detail
