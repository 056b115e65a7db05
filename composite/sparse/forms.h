// The `invoke_sparse` of the dense ops that have a sparse overload of their own. Each is called
// when at least one argument is sparse.
#pragma once

#include "twingrad/autograd/op/arguments.h"

namespace twingrad::detail::sparse_forms {

/// For any op with the trait `kKeepsZero`: the dense op on the values of the first argument.
Argument on_values(const Arguments& arguments);

Argument add(const Arguments& arguments);
Argument sub(const Arguments& arguments);
Argument mul(const Arguments& arguments);
Argument div(const Arguments& arguments);
Argument pow(const Arguments& arguments);
Argument sum(const Arguments& arguments);
Argument softmax(const Arguments& arguments);
Argument log_softmax(const Arguments& arguments);
Argument cast(const Arguments& arguments);
Argument transpose(const Arguments& arguments);
Argument reshape(const Arguments& arguments);
Argument slice(const Arguments& arguments);
Argument index_select(const Arguments& arguments);
Argument matmul(const Arguments& arguments);
Argument solve(const Arguments& arguments);

}  // namespace twingrad::detail::sparse_forms
