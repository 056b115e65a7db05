// Gradients, transforms, solvers and `compile`, each in its form for lists.
#include "python/native/binding.h"
#include "twingrad/twingrad.h"

namespace twingrad::python {
namespace {

using Object = nb::handle;
using Recorded = std::optional<bool>;
using List = Argument::List;

std::vector<Tensor> to_tensors(Object tensors) {
  return detail::each_as<Tensor>(to_values(tensors));
}

Argument packed(const std::vector<std::vector<Tensor>>& blocks) {
  return List(blocks.begin(), blocks.end());
}
template <class Result, class Derivative>
Argument packed(const WithValue<Result, Derivative>& pair) {
  return List{pair.value, pair.derivative};
}
Argument packed(const Argument& plain) { return plain; }

// Runs `f` on arguments that were converted while the GIL was held.
template <class F, class... Converted>
nb::object run(const F& f, const Converted&... arguments) {
  return to_python(without_gil([&] { return packed(f(arguments...)); }));
}

template <class Transform>
void add_transform(nb::module_& m, const char* name, const Transform& transform) {
  m.def(name, [transform](Object f, Object inputs, Object vectors, Recorded create_graph) {
    return run(transform, to_function(f), MixedList(to_values(inputs)),
               ValueList(to_values(vectors)), TransformOptions{create_graph});
  });
}

void bind_derivatives(nb::module_& m) {
  m.def("grad", [](Object outputs, Object inputs, Object cotangents, Recorded retain_graph,
                   bool create_graph, bool allow_unused) {
    return run([](const Values& ys, const Values& xs,
                  const GradOptions& options) { return grad(ys, xs, options); },
               to_values(outputs), to_values(inputs),
               GradOptions{to_values(cotangents), retain_graph, create_graph, allow_unused});
  });
  add_transform(m, "vjp", [](const auto&... all) { return vjp(all...); });
  add_transform(m, "jvp", [](const auto&... all) { return jvp(all...); });
  add_transform(m, "hvp", [](const auto&... all) { return hvp(all...); });
  add_transform(m, "value_and_grad", [](auto& f, auto& xs, auto& /*none*/, auto& o) {
    return value_and_grad(f, xs, o);
  });
  add_transform(m, "jacobian",
                [](auto& f, auto& xs, auto& /*none*/, auto& o) { return jacobian(f, xs, o); });
  add_transform(m, "hessian",
                [](auto& f, auto& xs, auto& /*none*/, auto& o) { return hessian(f, xs, o); });
  m.def("taylor", [](Object f, Object x, Object v, int order, Recorded create_graph) {
    return run(taylor, to_function(f), to_tensor(x), to_tensor(v), order,
               TransformOptions{create_graph});
  });
  m.def("laplacian", [](Object f, Object x, Recorded create_graph) {
    const auto all_three = [](const auto&... all) {
      const WithLaplacian result = laplacian(all...);
      return List{result.value, result.gradient, result.laplacian};
    };
    return run(all_three, to_function(f), to_tensor(x), TransformOptions{create_graph});
  });
  m.def("vmap", [](Object f, Object inputs, const std::vector<std::optional<std::int64_t>>& dims) {
    return run([](const auto&... all) { return vmap(all...); }, to_function(f),
               MixedList(to_values(inputs)), VmapOptions{dims});
  });
  m.def("checkpoint", [](Object f, Object inputs) {
    return run([](const auto&... all) { return checkpoint(all...); }, to_function(f),
               MixedList(to_values(inputs)));
  });

  nb::class_<SparseJacobian>(m, "SparseJacobian", "Call it at a point, for a CSR matrix.")
      .def("__call__",
           [](const SparseJacobian& plan, Object point) {
             const Tensor x = to_tensor(point);
             return without_gil([&] { return plan(x); });
           })
      .def_prop_ro("colors", &SparseJacobian::colors, "The number of passes that a call takes.");
  for (const auto& [name, plan] :
       {std::pair("sparse_jacobian", &sparse_jacobian), {"sparse_hessian", &sparse_hessian}}) {
    m.def(
        name,
        [plan = plan](Object f, Object point) {
          const Function function = to_function(f);
          const Tensor x = to_tensor(point);
          return without_gil([&] { return plan(function, x, {}); });
        },
        "f"_a, "x"_a, "Finds the pattern for a function of one tensor like `x`.");
  }
}

void bind_solvers(nb::module_& m) {
  using Tolerance = std::optional<double>;
  m.def("scan", [](Object step, Object states, Object xs, std::optional<std::int64_t> length,
                   bool reverse, bool checkpoint) {
    const auto both = [](const auto&... all) {
      const Scanned<std::vector<Tensor>> result = scan(all...);
      return List{result.last, result.outputs};
    };
    return run(both, to_function(step), to_tensors(states), to_tensors(xs),
               LoopOptions{length, reverse, checkpoint});
  });
  m.def("root", [](Object f, Object guess, Tolerance tolerance, std::int64_t iterations) {
    return run(root, to_function(f), to_tensor(guess),
               RootOptions{.tolerance = tolerance, .max_iterations = iterations});
  });
  m.def("linear_solve", [](Object apply, Object b, bool symmetric,
                           const std::optional<nb::callable>& preconditioner, Tolerance tolerance) {
    LinearSolveOptions options{.symmetric = symmetric, .tolerance = tolerance};
    if (preconditioner) options.preconditioner = to_function(*preconditioner);
    return run(linear_solve, to_function(apply), to_tensor(b), options);
  });
  m.def("odeint", [](Object f, Object y0, Object times, std::optional<std::int64_t> steps,
                     Tolerance rtol, Tolerance atol) {
    const OdeMethod method = steps ? OdeMethod::kRungeKutta4 : OdeMethod::kDormandPrince;
    return run(odeint, to_function(f), to_tensor(y0), to_tensor(times),
               OdeOptions{method, steps.value_or(1), rtol, atol});
  });
}

// One set of programs, which serves whatever it is given to run.
using Compiler = Compiled<void (*)(absl::FunctionRef<void()>)>;

void bind_compiler(nb::module_& m) {
  nb::class_<Compiler>(m, "Compiler")
      .def("__init__",
           [](Compiler* self, std::int64_t check_every, std::int64_t cache_size) {
             new (self) Compiler(call_python, {check_every, cache_size});
           })
      .def("run",
           [](const Compiler& compiler, Object f, const nb::tuple& args, const nb::dict& kwargs) {
             nb::object result;
             without_gil([&] { compiler([&] { result = f(*args, **kwargs); }); });
             return result;
           })
      .def(
          "explain", [](const Compiler& compiler) { return compiler.explain(); }, ReleasesGil())
      .def("stats", [](const Compiler& compiler) {
        const CompileStats stats = without_gil([&] { return compiler.stats(); });
        return std::vector{stats.replays, stats.recordings, stats.eager_calls};
      });
}

}  // namespace

void bind_transforms(nb::module_& m) {
  bind_derivatives(m);
  bind_solvers(m);
  bind_compiler(m);
}

}  // namespace twingrad::python
