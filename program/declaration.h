// What a program asks of an input, as in "positions: float64[atoms, 3]".
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "twingrad/autograd/op/arguments.h"

namespace twingrad::detail::language {

using Variables = std::map<std::string, Argument>;

struct Declaration {
  /// Reads `name`, `name: dtype` or `name: dtype[sizes]`.
  explicit Declaration(const std::string& line);

  std::string name;
  /// An input may have any dtype of the same kind: bool, integer, floating or complex.
  std::optional<DType> dtype;
  /// Each size is an integer, or a string that names it.
  std::optional<Argument::List> shape;
};

std::string to_string(const Declaration& input);

/// Refuses an input that is missing or unlike its declaration, and adds the named sizes.
void bind_sizes(const std::vector<Declaration>& inputs, Variables& variables);

}  // namespace twingrad::detail::language
