// The text that `Compiled::explain` returns.
#pragma once

#include <cstdint>
#include <string>

#include "twingrad/autograd/compile/run/program.h"

namespace twingrad::detail::compiler {

/// How much a trace does in each call. A statement moves each element that it reads or stores once.
struct Traffic {
  explicit Traffic(const Trace& trace);

  std::int64_t statements = 0;
  std::int64_t bytes = 0;
};

/// A line for each statement, and the totals beside those of the trace as it was recorded.
std::string listing(const Program& program, const Traffic& recorded);

}  // namespace twingrad::detail::compiler
