// Seeded random programs under random nestings of the transforms. Each transform has a plain twin,
// written here with loops and `grad` alone.
#include <cstdlib>
#include <random>

#include "tests/support/support.h"

namespace twingrad {
namespace {

// From [2, 3] to [2, 3].
using Map = std::function<Tensor(const Tensor&)>;

Tensor as_variable(const Tensor& x) {
  return x.requires_grad() ? reshape(x, x.shape()) : x.detach().requires_grad_();
}

Tensor slope_of(const Tensor& total, const Tensor& x) {
  if (!total.requires_grad()) return zeros_like(x);
  return grad(total, x, {.create_graph = true, .allow_unused = true});
}

Tensor plain_jvp(const Map& f, const Tensor& at, const Tensor& v) {
  const Tensor x = as_variable(at);
  const Tensor u = zeros_like(x).requires_grad_();
  return slope_of(sum(slope_of(sum(f(x) * u), x) * v), u);
}

Tensor plain_derivative(const Map& f, const Tensor& x, const Tensor& v, int order) {
  if (order == 0) return f(x);
  return plain_jvp([&](const Tensor& at) { return plain_derivative(f, at, v, order - 1); }, x, v);
}

Tensor plain_jacobian(const Map& f, const Tensor& at) {
  const Tensor x = as_variable(at);
  const Tensor y = flatten(f(x));
  std::vector<Tensor> rows(y.numel());
  for (std::int64_t k = 0; k < y.numel(); ++k) rows[k] = flatten(slope_of(select(y, 0, k), x));
  return stack(rows);
}

class RandomPrograms {
 public:
  explicit RandomPrograms(std::uint64_t seed) : stream_(seed) {}

  const Tensor weight = uniform({3, 3}).requires_grad_();
  std::string description;

  Map program() {
    const Tensor w = weight;
    const Tensor index = tensor({pick(3), pick(3), pick(3)});
    const SparseTensor s = sparse_coo(tensor({{0, 1, 1}, {1, 0, 1}}), uniform({3}), {2, 2});
    using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
    const std::vector<Step> steps = {
        [](auto a, auto b) { return sin(a) * b; },
        [](auto a, auto b) { return a / (2 + tanh(b)); },
        [=](auto a, auto b) { return silu(linear(a, w)) - b; },
        [](auto a, auto b) { return softmax(a, 1) + log_softmax(b, 0); },
        [](auto a, auto b) { return cumprod(cos(a), 1) + mean(b); },
        [=](auto a, auto b) { return scatter_mul(a, index, {.dim_size = 3}) * sigmoid(b); },
        [=](auto a, auto b) {
          return scatter_softmax(a, index, {.dim_size = 3}) + index_select(b, 1, index);
        },
        [=](auto a, auto b) { return matmul(with_values(s, select(a, 0, 0)), b); },
        [](auto a, auto b) { return where(a > 0.1, exp(-a), roll(b, 1, 1)); },
        [](auto a, auto b) {
          return sort(a, 1).values + scatter_sum(b, argsort(a, 1), {.dim_size = 3});
        },
        [](auto a, auto b) { return layer_norm(a, {3}, select(b, 0, 1), {}, {.eps = 0.5}); },
        [](auto a, auto b) { return solve(matmul(a, transpose(a, 0, 1)) + eye(2), b); },
        [](auto a, auto b) { return pow(1 + square(a), tanh(b)) / (1 + square(norm(a))); },
        [](auto a, auto b) {
          return cat({narrow(a, 1, 1, 2), amax(b, 1, {.keepdim = true})}, 1);
        }};
    std::vector<std::tuple<Step, int, int>> lines;
    for (int n = 1; n <= 3; ++n) {
      const int step = pick(static_cast<int>(steps.size()));
      description += "step " + std::to_string(step) + ", ";
      lines.emplace_back(steps[step], n - 1, pick(n));
    }
    return [lines](const Tensor& x) {
      std::vector<Tensor> values{x};
      for (const auto& [step, a, b] : lines) values.push_back(step(values[a], values[b]));
      return values.back();
    };
  }

  struct Twins {
    Map fast;
    Map plain;
    int order = 0;
  };

  Twins transformed(const Twins& inner) {
    const Map f = inner.fast;
    const Map g = inner.plain;
    const Tensor v = uniform({2, 3});
    const auto times_v = [v](const Tensor& matrix) {
      return reshape(matmul(reshape(matrix, {-1, 6}), flatten(v)), {-1, 2, 3});
    };
    const auto total = [v](const Map& h) -> Map {
      return [=](const Tensor& x) { return sum(h(x) * v); };
    };
    const auto doubled = [](const Map& h) -> Map {
      return [=](const Tensor& x) { return cat({h(x), x * x}); };
    };
    const auto gradient = [=](const Tensor& x) {
      return reshape(plain_jacobian(total(g), x), {2, 3});
    };
    const Map plain_hvp = [=](const Tensor& x) { return plain_jvp(gradient, x, v); };
    const Map plain_forward = [=](const Tensor& x) { return plain_jvp(g, x, v); };
    const std::vector<std::pair<const char*, Twins>> choices = {
        {"vmap",
         {[=](auto x) {
            return sum(vmap(f, stack({x, x * v + 0.3})), 0);
          },
          [=](auto x) { return g(x) + g(x * v + 0.3); }, 0}},
        {"Graph", {[=](auto x) { return Graph(f, {v})({x})[0]; }, g, 0}},
        {"checkpoint", {[=](auto x) { return checkpoint(f, x); }, g, 0}},
        {"grad", {[=](auto x) { return value_and_grad(total(f), x).derivative; }, gradient, 1}},
        {"jvp", {[=](auto x) { return jvp(f, x, v).derivative; }, plain_forward, 1}},
        {"rows", {[=](auto x) { return sum(times_v(jacobian(f, x)), 0); }, plain_forward, 1}},
        {"columns",
         {[=](auto x) { return select(times_v(jacobian(doubled(f), x)), 0, 0); }, plain_forward,
          1}},
        {"sparse_jacobian",
         {[=](auto x) { return sum(times_v(to_dense(sparse_jacobian(f, v)(x))), 0); },
          plain_forward, 1}},
        {"hessian", {[=](auto x) { return sum(times_v(hessian(total(f), x)), 0); }, plain_hvp, 2}},
        {"sparse_hessian",
         {[=](auto x) { return sum(times_v(to_dense(sparse_hessian(total(f), v)(x))), 0); },
          plain_hvp, 2}},
        {"taylor",
         {[=](auto x) { return taylor(f, x, v, 3)[3]; },
          [=](auto x) { return plain_derivative(g, x, v, 3); }, 3}},
        {"laplacian",
         {[=](auto x) { return laplacian(total(f), x).laplacian * v; },
          [=](auto x) { return sum(diagonal(plain_jacobian(gradient, x))) * v; }, 2}}};
    for (;;) {
      auto [name, twins] = choices[pick(static_cast<int>(choices.size()))];
      twins.order += inner.order;
      if (twins.order > 4) continue;
      description += std::string(name) + ", ";
      return twins;
    }
  }

 private:
  int pick(int count) { return static_cast<int>(stream_() % count); }

  std::mt19937_64 stream_;
};

TEST(NestedTransforms, AgreeWithLoopsAndBackwardPassesOnRandomPrograms) {
  // TWINGRAD_TEST_PROGRAMS runs more of them.
  const char* const wanted = std::getenv("TWINGRAD_TEST_PROGRAMS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 60); ++seed) {
    const GeneratorGuard draws{Generator(seed)};
    RandomPrograms programs(seed);
    const Map f = programs.program();
    RandomPrograms::Twins twins{f, f};
    for (int depth = 0; depth <= seed % 3; ++depth) twins = programs.transformed(twins);
    const Tensor x = uniform({2, 3}).requires_grad_();
    const auto results = [&](const Map& h) {
      const Tensor y = h(x);
      const std::vector<Tensor> slopes =
          grad(sum(y * x), {x, programs.weight}, {.allow_unused = true});
      return cat({flatten(y), flatten(slopes[0]), flatten(slopes[1])});
    };
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + programs.description);
    const Tensor expected = results(twins.plain);
    const double tolerance = 1e-10 * (1 + amax(abs(expected)).item<double>());
    try {
      EXPECT_TRUE(is_close(results(twins.fast), expected, 0, tolerance));
      const NoGradGuard no_grad;
      EXPECT_TRUE(
          is_close(flatten(twins.fast(x.detach())), narrow(expected, 0, 0, 6), 0, tolerance));
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

}  // namespace
}  // namespace twingrad
