// Runs a program of the command under `compile`, for the flag --compile.
#pragma once

#include <functional>
#include <string>

#include "twingrad/verify/cli/refusal.h"

namespace twingrad::cli {

struct CompiledRun {
  Argument value;
  /// From `Compiled::explain`.
  std::string listing;
};

/// Compiles `f`, and calls it once.
CompiledRun run_compiled(const std::function<Argument(Variables&)>& f, const Variables& variables);

}  // namespace twingrad::cli
