// The module's entry point, its settings and the command.
#include <unistd.h>

#include <iostream>

#include "python/native/binding.h"
#include "twingrad/core/random.h"
#include "twingrad/core/runtime/threads.h"
#include "twingrad/verify/cli/commands.h"

namespace twingrad::python {
namespace {

// A guard that Python ends, on leaving a `with`.
struct Scope {
  std::shared_ptr<void> guard;
};

Scope path_scope(const std::string& name) {
  if (const std::optional<Backward> path = backward_named(name))
    return {std::make_shared<BackwardGuard>(*path)};
  detail::fail(ErrorCode::kInvalidArgument, "the path must be kernel, composite or both, got ",
               name);
}

int run_command(const std::vector<nb::bytes>& given) {
  std::vector<std::string> words;
  for (const nb::bytes& word : given) words.emplace_back(word.c_str(), word.size());
  return without_gil([&] {
    return cli::run(words, {std::cout, std::cerr, isatty(STDERR_FILENO) != 0});
  });
}

void bind_settings(nb::module_& m) {
  nb::class_<Scope>(m, "Scope").def("end", [](Scope& scope) { scope.guard.reset(); });
  m.def("grad_mode_scope", [](bool on) { return Scope{std::make_shared<GradModeGuard>(on)}; });
  m.def("path_scope", path_scope);
  m.def("is_grad_enabled", is_grad_enabled);
  m.def("manual_seed", manual_seed, "seed"_a);
  m.def("num_threads", num_threads);
  m.def("set_num_threads", set_num_threads, "count"_a, ReleasesGil());
  m.def("run_command", run_command);
  m.attr("version") = TWINGRAD_VERSION;
}

}  // namespace
}  // namespace twingrad::python

NB_MODULE(_core, m) {
  using namespace twingrad::python;
  nb::set_leak_warnings(false);  // A tape may hold a Python function that holds the tape.
  for (const auto bind : {bind_errors, bind_tensors, bind_settings, bind_ops, bind_transforms,
                          bind_custom_ops, bind_verifier, bind_programs}) {
    bind(m);
  }
}
