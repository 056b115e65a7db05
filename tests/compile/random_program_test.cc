// Seeded random programs, whose values, sizes, numbers, branches and bindings change from call to
// call.
#include <cstdlib>
#include <random>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using std::int64_t;
using List = std::vector<Tensor>;

struct Sizes {
  int64_t rows;
  int64_t width;
  int64_t nodes;
};

// A quarter of the values are zeros, in new places each time.
List inputs_for(const Sizes& s) {
  const auto values = [](const Shape& shape) {
    return where(rand(shape) < 0.25, 0, randn(shape, {kFloat64})).requires_grad_();
  };
  return {values({s.rows, s.width}),  values({s.rows, s.width}),  values({s.width}),
          values({s.rows, 1}),        values({s.width, s.width}), values({s.nodes, s.width}),
          randint(s.nodes, {s.rows}), randint(s.rows, {s.rows})};
}

// What a program has besides its arguments.
struct Host {
  double number = 1;
  int64_t calls = 0;
  Tensor carried = tensor(0.5);  // Rebound in the call.
  Tensor written = tensor(0.25);
};

// Every value is [rows, width], and stays moderate. The same seed makes the same program.
class RandomProgram {
 public:
  RandomProgram(std::uint64_t seed, const List& inputs, Host& host)
      : choices_(seed), in_(inputs), host_(host), pool_{inputs[0], inputs[1]} {}

  List run() {
    for (int64_t steps = 3 + below(14); steps > 0; --steps) pool_.push_back(step());
    const List variables(in_.begin(), in_.begin() + 6);
    List results{pool_.back(), any()};
    Tensor loss = mean(results[0] * results[1]) + mean(in_[0] * in_[1]);
    for (int64_t order = 1 + below(3); order > 0; --order) {
      const List gradients =
          grad(loss, variables, {.create_graph = order > 1, .allow_unused = true});
      results.insert(results.end(), gradients.begin(), gradients.end());
      loss = mean(sin(gradients[below(6)])) + mean(gradients[0] * in_[1]);
    }
    results.push_back(host_.carried + host_.written);
    return results;
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(choices_() % count); }
  Tensor any() { return below(2) == 0 ? pool_.back() : pool_[below(std::ssize(pool_))]; }

  Tensor step() {
    const Tensor a = any();
    const Tensor b = any();
    const int64_t kind = below(6);
    const int64_t pick = below(10);
    if (kind == 5) return with_host(a, b, pick);
    if (kind < 2) return elementwise(a, b, pick + 10 * kind);
    return kind == 2   ? along_a_dim(a, b, pick)
           : kind == 3 ? indexed(a, b, pick)
                       : rearranged(a, b, pick);
  }

  Tensor elementwise(const Tensor& a, const Tensor& b, int64_t pick) const {
    // clang-format off
    switch (pick) {
      case 0: return a + b;
      case 1: return a * tanh(b);
      case 2: return a / (1 + square(b));
      case 3: return sin(a) * cos(a);
      case 4: return silu(a) - sigmoid(a);
      case 5: return -(-a) * 1 + -b;
      case 6: return a * in_[2];
      case 7: return a - in_[3];
      case 8: return where(in_[1] == 0, a, 0.5 * b);
      case 9: return relu(in_[0]) * a;
      case 10: return exp(-square(a));
      case 11: return sqrt(1 + a * a);
      case 12: return dropout(a, {0.3});
      case 13: return a * detach(cos(b));
      case 14: return softplus(a) + ones_like(a) / 3;
      case 15: return real(complex(a, b) * complex(sin(b), 0.5));
      case 16: return maximum(in_[0], in_[1]) + a;
      case 17: return atan2(a, 1 + b * b);
      case 18: return clone(a) + gelu(b);
      default: return a + clone(detach(b)).mul_(0.5).add_(detach(in_[2]));
    }
    // clang-format on
  }

  Tensor with_host(const Tensor& a, const Tensor& b, int64_t pick) {
    const int64_t row = host_.calls % a.size(0);
    const Tensor plain = detach(tanh(b));
    // clang-format off
    switch (pick) {
      case 0: return a * host_.number - b * 0.5;
      case 1: return (a - host_.number) * (host_.number - 0.5);
      case 2: return host_.calls % 3 == 0 ? sin(a) : a + b;
      case 3: return mean(in_[0]).item<double>() > 0 ? -a : cos(b);
      case 4: return a * (host_.carried = 0.5 * host_.carried + mean(plain));
      case 5: return a + clone(host_.written.mul_(0.5).add_(mean(plain)));
      case 6: return sin(select(a, 0, row)) + sin(select(a, 0, a.size(0) / 2)) * b;
      case 7: return select(plain, 0, row).fill_(host_.number), a * plain;
      case 8: return checkpoint([n = host_.number](const Tensor& v) { return n * sin(dropout(v)); }, a);
      default: return a + exp(full_like(b, host_.number)) * mean(sin(b) * ones_like(b));
    }
    // clang-format on
  }

  Tensor along_a_dim(const Tensor& a, const Tensor& b, int64_t pick) const {
    const int64_t dim = pick % 2;
    // clang-format off
    switch (pick / 2) {
      case 0: return a - mean(b, dim, {.keepdim = true});
      case 1: return dim == 0 ? a * mean(cos(b)) : a + amax(in_[0], 1, {.keepdim = true});
      case 2: return softmax(a, dim) + b;
      case 3: return cumprod(tanh(a), dim);
      default: return dim == 0 ? sin(cumsum(a, 1)) : layer_norm(a, {a.size(1)}, in_[2], {}, {1.0});
    }
    // clang-format on
  }

  Tensor indexed(const Tensor& a, const Tensor& b, int64_t pick) const {
    const Tensor& index = in_[6];
    const ScatterOptions into_nodes{.dim = 0, .dim_size = in_[5].size(0)};
    const auto back = [&](const Tensor& nodes) { return index_select(nodes, 0, index); };
    // clang-format off
    switch (pick) {
      case 0: return a * back(in_[5]);
      case 1: return back(scatter_sum(a * b, index, into_nodes)) / a.size(0);
      case 2: return back(scatter_mean(a, index, into_nodes)) - b;
      case 3: return a + back(scatter_max(in_[1], index, into_nodes).values);
      case 4: return back(scatter_mul(tanh(a), index, into_nodes));
      case 5: return scatter_softmax(a, index, {0, into_nodes.dim_size});
      case 6: return index_select(a, 0, in_[7]) + b;
      case 7: return index_add(a, 0, in_[7], sin(b));
      case 8: return gather(a, 0, broadcast_to(unsqueeze(in_[7], 1), a.shape()));
      default: return a + sum(segment_mean_csr(b, sort(slice(in_[7], 0, 0, 4), 0).values), 0);
    }
    // clang-format on
  }

  Tensor rearranged(const Tensor& a, const Tensor& b, int64_t pick) const {
    const int64_t rows = a.size(0);
    const int64_t width = a.size(1);
    // clang-format off
    switch (pick) {
      case 0: return tanh(linear(a, in_[4], in_[2]) / width);
      case 1: return matmul(a, in_[4]) / width;
      case 2: return sin(matmul(a, matmul(transpose(a, 0, 1), b) / rows) / width);
      case 3: return cat({slice(a, 1, width / 2, width), slice(b, 1, 0, width / 2)}, 1);
      case 4: return roll(a, 1, 0) * cos(b);
      case 5: return flip(a, 1) + b;
      case 6: return reshape(sin(flatten(a)), a.shape());
      case 7: return reshape(transpose(a, 0, 1), a.shape());
      case 8: return broadcast_to(slice(a, 1, width - 1, width), a.shape());
      default: return mean(sin(stack({a, b}, 1)), 1);
    }
    // clang-format on
  }

  std::mt19937_64 choices_;
  List in_;
  Host& host_;
  List pool_;
};

void expect_calls_agree(std::uint64_t seed) {
  constexpr Sizes kSizes[] = {{1, 1, 1},  {1, 4, 2},     {5, 1, 3},    {6, 6, 6},  {2, 2, 2},
                              {50, 3, 7}, {130, 17, 40}, {700, 8, 20}, {300, 3, 3}};
  constexpr double kNumbers[] = {1, 0, 0.5, -0.0, 0.75, 1.25};
  const BackwardGuard path(seed % 2 == 0 ? Backward::kKernel : Backward::kComposite);
  const auto eager = [seed](const List& inputs, Host& host) {
    return RandomProgram(seed, inputs, host).run();
  };
  const auto compiled = compile(eager, {.cache_size = 1000});
  Host eager_host;
  Host compiled_host;

  manual_seed(seed);
  std::mt19937_64 changes(~seed);
  Sizes sizes = kSizes[seed % std::size(kSizes)];
  for (int64_t call = 0; call < 6; ++call) {
    const List inputs = inputs_for(sizes);
    const double number = kNumbers[changes() % std::size(kNumbers)];
    const auto results_of = [&](const auto& f, Host& host) {
      const GeneratorGuard same_draws{Generator(call)};
      host.number = number;
      host.calls = call;
      return f(inputs, host);
    };
    const List expected = results_of(eager, eager_host);
    const List found = results_of(compiled, compiled_host);
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t k = 0; k < found.size(); ++k) {
      const double scale = 1 + amax(abs(expected[k])).item<double>();
      ASSERT_TRUE(is_close(found[k], expected[k], 0, 1e-10 * scale))
          << "seed " << seed << ", call " << call << ", result " << k;
    }
    for (int64_t* size : {&sizes.rows, &sizes.width, &sizes.nodes})
      *size = std::max<int64_t>(*size + std::array{0, 0, 1, 2, -1}[changes() % 5], 1);
  }
  EXPECT_EQ(compiled.stats().replays, 6) << "seed " << seed;
}

// TWINGRAD_RANDOM_PROGRAMS asks for a longer run.
TEST(RandomPrograms, AgreeWithEagerExecutionWhateverChangesBetweenCalls) {
  const char* const asked = std::getenv("TWINGRAD_RANDOM_PROGRAMS");
  const std::uint64_t count = asked != nullptr ? std::stoull(asked) : 280;
  for (std::uint64_t seed = 0; seed < count; ++seed) expect_calls_agree(seed);
}

}  // namespace
}  // namespace twingrad
