#pragma once

#include <string_view>
#include <vector>

#include "twingrad/autograd/op/arguments.h"
#include "twingrad/program/source.h"

namespace twingrad::detail::language {

struct Token {
  enum Kind { kName, kConstant, kSymbol, kEndOfStatement, kEndOfProgram };

  Kind kind = kEndOfProgram;
  std::size_t offset = 0;
  std::string_view spelling;
  Argument value{};  ///< Of a constant.
};

/// The tokens point into `source`. The last is `kEndOfProgram`. A newline in brackets ends nothing.
std::vector<Token> tokenize(const Source& source);

/// Whether a program can refer to `name`. Beyond Python's names, dots may join parts, as in the
/// safetensors key "layers.0.weight".
bool is_name(std::string_view name);

}  // namespace twingrad::detail::language
