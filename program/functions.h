// What a program can call: every row of the op table, and a few functions of the language's own.
#pragma once

#include <string>

#include "twingrad/autograd/op/arguments.h"

namespace twingrad::detail::language {

/// `detach`, `grad` and `jvp`.
std::span<const Op> tape_functions();
/// `dtype`, `item`, `require` and `size`, which give no tensor.
std::span<const Op> query_functions();

/// Null if there is no such function.
const Signature* find_function(std::string_view name);
/// The rest of an error about an unknown function, with the nearest name.
std::string unknown_function(const std::string& name);

/// The one element of a tensor.
Scalar scalar_of(const Tensor& x);

}  // namespace twingrad::detail::language
