// Fused groups whose rows have dims of their own, such as [edges, 3, features].
#include <cstdlib>
#include <random>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using std::int64_t;
using List = std::vector<Tensor>;

// The seed decides the ops and all sizes but the number of rows. Every value has three dims.
class RowProgram {
 public:
  explicit RowProgram(unsigned seed) : random_(seed) {}

  List arguments(int64_t rows) {
    const int64_t parts = pick({2, 3, 5, 9});
    const int64_t width = pick({1, 3, 4, 8, 9, 20, 32, 50, 70});
    List made;
    for (const Shape& shape : {Shape{rows, parts, width}, Shape{rows, 1, 2 * width},
                               Shape{rows, parts, 1}, Shape{rows, parts, parts},
                               Shape{1, parts, width}, Shape{1, width, width}, Shape{1, 1, width}})
      made.push_back(uniform(shape, kFloat32).requires_grad_());
    made.push_back(randint(rows / 4 + 1, {rows}));
    if (pick({0, 1}) == 1) made.back() = sort(made.back()).values;
    return made;
  }

  // The result and its derivatives to second order.
  List operator()(const List& arguments) {
    const List inputs(arguments.begin(), arguments.end() - 1);
    index_ = arguments.back();
    values_ = inputs;
    for (int i = 0; i < 16; ++i) values_.push_back(next());
    Tensor loss = sum(values_.back());
    for (int i = 0; i < 3; ++i) loss = loss + mean(sin(any()));
    List results{values_.back(), loss};
    for (int order = 0; order < 2; ++order) {
      const List slopes = grad(loss, inputs, {.create_graph = true, .allow_unused = true});
      loss = mean(sin(slopes[0])) + mean(sin(slopes[1])) + mean(sin(slopes[2]));
      results.insert(results.end(), slopes.begin(), slopes.end());
    }
    values_.clear();
    for (Tensor& y : results) y = y.detach();
    return results;
  }

 private:
  int64_t pick(const std::vector<int64_t>& options) { return options[random_() % options.size()]; }
  Tensor any() { return values_[std::max(random_() % values_.size(), random_() % values_.size())]; }

  // One that `fits`, or else x itself.
  template <class Fits>
  Tensor partner(const Tensor& x, const Fits& fits) {
    for (int tries = 0; tries < 8; ++tries) {
      if (Tensor y = any(); fits(y)) return y;
    }
    return x;
  }

  Tensor next() {
    const Tensor x = any();
    const int64_t dim = pick({1, 2});
    const auto agrees = [&](const Tensor& y, int64_t d) {
      return x.size(d) == y.size(d) || x.size(d) == 1 || y.size(d) == 1;
    };
    const Tensor y = partner(x, [&](const Tensor& z) { return agrees(z, 1) && agrees(z, 2); });
    const Tensor factor =
        partner(transpose(x, 1, 2), [&](const Tensor& z) { return z.size(1) == x.size(2); });
    const Tensor rows = broadcast_to(x, {index_.numel(), x.size(1), x.size(2)});
    // clang-format off
    switch (random_() % 16) {
      case 0: case 1: case 2: return x * y;
      case 3: return x + 0.5 * y;
      case 4: return x * y - y;
      case 5: return tanh(x);
      case 6: return chunk(x, 2, dim).back();
      case 7: return x.size(dim) > 40 ? x : cat({x, 2 - x}, dim);
      case 8: return sum(x * y, dim, {.keepdim = true}) / 4;
      case 9: return pick({0, 1}) == 0 ? mean(x, dim, {.keepdim = true}) : amax(x, dim, {.keepdim = true});
      case 10: return matmul(x, factor) / x.size(2);
      case 11: return transpose(x, 1, 2);
      case 12: return x.size(2) == values_[5].size(1) ? linear(x, values_[5][0]) / x.size(2) : x;
      case 13: return index_select(rows, 0, index_);
      case 14: return slice(x, dim, 0, x.size(dim), {2});
      default: return index_select(scatter_sum(rows, index_, {.dim = 0, .dim_size = index_.numel() / 4 + 1}), 0, index_) / 4;
    }
    // clang-format on
  }

  std::mt19937 random_;
  Tensor index_;
  List values_;
};

// Eager execution in float32 shows how much the program magnifies its rounding.
void compare_row_programs(unsigned first, unsigned end, const std::vector<int64_t>& row_counts) {
  for (unsigned seed = first; seed < end; ++seed) {
    const auto eager = [&](const List& x) { return RowProgram(seed + 1)(x); };
    const auto compiled = compile(eager);
    const bool is_wide = seed % 2 == 0;
    for (const int64_t rows : row_counts) {
      const List narrow = RowProgram(seed).arguments(rows);
      List wide = narrow;
      for (std::size_t i = 0; i + 1 < wide.size(); ++i)
        wide[i] = cast(wide[i].detach(), kFloat64).requires_grad_();
      const List expected = eager(wide);
      const List rounded = eager(narrow);
      const List found = compiled(is_wide ? wide : narrow);
      for (std::size_t k = 0; k < found.size(); ++k) {
        const Tensor rounding = amax(abs(rounded[k] - expected[k]) + 1e-6 * (1 + abs(expected[k])));
        ASSERT_TRUE(is_close(cast(found[k], kFloat64), expected[k], 0,
                             rounding.item<double>() * (is_wide ? 1e-6 : 100)))
            << "seed " << seed << ", " << rows << " rows, result " << k;
      }
    }
  }
}

// With many rows, a group works out again what it would otherwise store.
TEST(WideRows, RandomProgramsAgreeWithEagerExecution) {
  const char* const asked = std::getenv("TWINGRAD_RANDOM_PROGRAMS");
  const unsigned count = asked != nullptr ? std::stoi(asked) : 40;
  compare_row_programs(0, count, {37, 410, 2});
  compare_row_programs(count, count + count / 20, {3001, 2500});
}

TEST(WideRows, AnExpressionHasTheBitsOfItsOps) {
  const Tensor odd = tensor({kNan, kInf, -kInf, -0.0, 0.0, 1e-310, 0.3, -7.1});
  const auto draw = [&](const Shape& shape, DType dtype) {
    return cast(odd[randint(8, shape)], dtype).requires_grad_();
  };
  const auto f = [](const Tensor& x, const Tensor& y, const Tensor& z) {
    const List halves = chunk(x, 2, 2);
    const Tensor result = z - (halves[0] * y + halves[1] * z) * y;
    return cat({result, grad(result, x, {.grad_outputs = {z}})}, 2).detach();
  };
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t width : {5, 8, 21, 64}) {
      const List x{draw({50, 3, 2 * width}, dtype), draw({50, 3, 1}, dtype),
                   draw({50, 3, width}, dtype)};
      const Tensor expected = f(x[0], x[1], x[2]);
      const Tensor found = compile(f)(x[0], x[1], x[2]);
      EXPECT_TRUE(is_close(found, expected, 0));
      EXPECT_TRUE(is_close(1 / found, 1 / expected, 0));
    }
  }
}

TEST(WideRows, ASumOverPartsOverflowsOnlyWhereItsResultDoes) {
  const Tensor parts = reshape(tensor({3e38F, 3e38F, -3e38F}), {3, 1});
  const auto f = compile([&](const Tensor& x) {
    return cat({sum(x * parts, 1), mean(x * abs(parts), 1)});
  });
  EXPECT_TRUE(is_close(f(ones({40, 3, 16})), full({80, 16}, 3e38F), 1e-6));
}

TEST(WideRows, ASumOverRowsAndPartsTakesEachTermOnce) {
  const auto f = compile([](const Tensor& x) {
    return sum(reshape(x, {-1, 2, 1}) * ones({x.numel() / 2, 1, 3}), {0, 1});
  });
  EXPECT_TRUE(has_values(f(cast(arange(2000), kFloat64)), Values(3, 1'999'000)));
}

TEST(WideRows, AContractionFollowsTheZerosOfItsCoefficients) {
  const Tensor x = uniform({60, 3, 16});
  const Tensor y = uniform({60, 5, 16});
  const Tensor coefficients = zeros({3, 5, 4}, {kFloat64});
  const auto f = compile([&] { return einsum("eiu,eju,ijk->eku", {x, y, coefficients}); });
  for (const double share : {0.2, 0.0, 1.0, 0.5}) {
    coefficients.copy_(where(rand(coefficients.shape()) < share, uniform(coefficients.shape()), 0));
    const Tensor terms =
        reshape(x, {60, 3, 1, 1, 16}) * reshape(y, {60, 1, 5, 1, 16}) * unsqueeze(coefficients, -1);
    EXPECT_TRUE(is_close(f(), sum(terms, {1, 2}), 0, 1e-13));
  }
  const auto first_part = compile([](const Tensor& parts) {
    return 2 * matmul(tensor({{1.0, 0.0}}), parts);
  });
  EXPECT_TRUE(is_close(first_part(ones({60, 2, 16}, {kFloat64}) * tensor({{1.0}, {kInf}})),
                       full({60, 1, 16}, 2.0), 0));
}

TEST(WideRows, MessagesAndTheirGradientsNeedNoMemoryForEachEdge) {
  constexpr int64_t kEdges = 40'000;
  constexpr int64_t kWidth = 32;
  const Tensor source = randint(200, {kEdges});
  const Tensor target = randint(200, {kEdges});
  const Tensor weight = uniform({3 * kWidth, 8}, kFloat32);
  const Tensor features = uniform({200, 3, kWidth}, kFloat32).requires_grad_();
  const auto eager = [&](const Tensor& basis) {
    const List filters = chunk(unsqueeze(linear(basis, weight), 1), 3, 2);
    const Tensor messages =
        (index_select(features, 0, source) * filters[0] + filters[1]) * filters[2];
    const Tensor sums = scatter_sum(messages, target, {.dim = 0, .dim_size = 200});
    return grad(mean(square(sums)), {basis, features});
  };
  const Tensor basis = uniform({kEdges, 8}, kFloat32).requires_grad_();
  const List expected = eager(basis);
  const int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  const List found = compile(eager)(basis);
  EXPECT_LT(memory_stats().peak_bytes - before, kEdges * kWidth * 4);
  for (int k = 0; k < 2; ++k)
    EXPECT_TRUE(is_close(found[k], expected[k], 0, 1e-5 * amax(abs(expected[k])).item<double>()));
}

TEST(WideRows, AScatterToManyTargetsHasOneResultOnAnyNumberOfThreads) {
  const Tensor x = uniform({60'000, 1});
  const Tensor waves = uniform({24});
  const Tensor sorted = sort(randint(3000, {60'000})).values;
  for (const Tensor& index :
       {sorted, (sorted + randint(200, {60'000})) % 3000, randint(3000, {60'000})}) {
    const auto f = [&] {
      return scatter_sum(sin(x * waves) * x + cos(x * waves), index, {.dim = 0, .dim_size = 3000});
    };
    const auto on = [&](int threads) {
      const ThreadsGuard guard(threads);
      return compile(f)();
    };
    EXPECT_TRUE(is_close(on(1), f(), 0, 1e-12));
    EXPECT_TRUE(is_close(on(3), on(1), 0));
  }
}

}  // namespace
}  // namespace twingrad
