#include "twingrad/verify/cli/compiled.h"

#include "twingrad/autograd/compile/compile.h"

namespace twingrad::cli {

CompiledRun run_compiled(const std::function<Argument(Variables&)>& f, const Variables& variables) {
  const auto compiled = compile([&f](Variables own) { return f(own); });
  return {compiled(variables), compiled.explain()};
}

}  // namespace twingrad::cli
