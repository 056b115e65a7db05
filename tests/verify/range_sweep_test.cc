// Every op in float32 at extreme magnitudes, against float64, in which the same numbers are
// ordinary. An answer that is inside the range must come out, whatever lies on the way to it.
#include <algorithm>
#include <cmath>

#include "tests/support/support.h"
#include "twingrad/autograd/observe/rounding.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

using Point = std::vector<Value>;
using Change = std::function<Tensor(const Tensor&, std::size_t input)>;

bool is_real(const Value& x) {
  return x.stored().dtype() == kFloat32 || x.stored().dtype() == kFloat64;
}

Point changed(Point point, const Change& change) {
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (is_real(point[i])) point[i] = point[i].storing(change(point[i].stored(), i));
  }
  return point;
}

Point in(DType dtype, const Point& point) {
  return changed(point, [&](const Tensor& x, std::size_t) { return cast(x, dtype); });
}

// An op's results and their derivatives to third order, end to end.
class Derivatives {
 public:
  struct Part {
    std::string name;
    std::size_t begin;
    std::size_t end;
    /// The part that this is a derivative of, or -1.
    int parent;
  };

  Derivatives(const Op& op, const List& sample, const Point& point, Backward path) : path_(path) {
    const Point leaves = changed(point, [&](const Tensor& x, std::size_t) {
      return variables_.emplace_back(x.detach().requires_grad_());
    });
    auto next = leaves.cbegin();
    const GeneratorGuard same_draws{Generator(1)};
    for (const Value& y : invoke(op, *Argument(sample).with_tensors(next).get<List>()).tensors()) {
      if (is_real(y)) add(y.stored(), "y", -1, 0, 0);
    }
  }

  Numbers numbers;
  std::vector<Part> parts;

 private:
  void add(const Tensor& y, const std::string& name, int parent, int order, std::size_t first) {
    const Numbers own = numbers_of(y);
    parts.push_back({name, numbers.size(), numbers.size() + own.size(), parent});
    numbers.insert(numbers.end(), own.begin(), own.end());
    const int index = static_cast<int>(parts.size()) - 1;
    if (order == 3) return;
    const Tensor weights =
        cast(reshape((arange(y.numel()) * (order + 2) % 7 + 5) / 8, y.shape()), y.dtype());
    for (std::size_t i = first; i < std::min<std::size_t>(variables_.size(), 3); ++i) {
      const Tensor slope = y.requires_grad() ? grad(y, variables_[i],
                                                    {.grad_outputs = weights,
                                                     .retain_graph = true,
                                                     .create_graph = order < 2,
                                                     .allow_unused = true,
                                                     .backward = path_})
                                             : Tensor();
      add(slope.defined() ? slope : zeros_like(variables_[i]), text(name, "_", i), index, order + 1,
          i);
    }
  }

  Backward path_;
  std::vector<Tensor> variables_;
};

template <class Test>
bool all_of(const Derivatives& d, int part, const Test& test) {
  return std::all_of(d.numbers.data() + d.parts[part].begin, d.numbers.data() + d.parts[part].end,
                     test);
}

// A little room is left for sums of products, which matrix products and rules add in float32. A
// derivative is judged inside the op's domain, unless it is one of a derivative that does not fit.
bool is_judged(const Derivatives& wide, int part) {
  const auto fits = [](double x) { return std::abs(x) < 0x1p124; };
  const auto is_number = [](double x) { return !std::isnan(x); };
  for (; wide.parts[part].parent >= 0; part = wide.parts[part].parent) {
    if (!all_of(wide, part, fits) || !all_of(wide, wide.parts[part].parent, is_number))
      return false;
    if (wide.parts[wide.parts[part].parent].parent < 0) return true;
  }
  return all_of(wide, part, fits);
}

// The first result that fits float32 and is wrong in it, or "".
std::string first_loss(const Op& op, const List& sample, const Point& narrow, Backward path) {
  const Point wide = in(kFloat64, narrow);
  const Derivatives exact(op, sample, wide, path);
  const Derivatives ours(op, sample, narrow, path);
  const auto rerun = [&](const Disturbance& disturbance) {
    const Change disturb = [&](const Tensor& x, std::size_t) { return disturbance.copy_of(x); };
    return Derivatives(op, sample, changed(wide, disturb), path).numbers;
  };
  Tolerance tolerance(exact.numbers, kFloat32, rerun);
  for (int k = 0; k < std::ssize(exact.parts); ++k) {
    if (!is_judged(exact, k)) continue;
    for (std::size_t i = exact.parts[k].begin; i < exact.parts[k].end; ++i) {
      while (tolerance.rejects(i, ours.numbers[i]) && tolerance.refine()) {
      }
      if (tolerance.rejects(i, ours.numbers[i]))
        return text(exact.parts[k].name, " is ", ours.numbers[i], ", not ", exact.numbers[i]);
    }
  }
  return "";
}

// Backward ops are reached through their forward ops. Nothing differentiates an optimizer's step.
bool is_swept(const Op& op) {
  const std::string_view name = op.name;
  return op.dtypes.contains(kFloat32) && !op.has(kBackward) && !name.starts_with("chain_") &&
         !name.ends_with("_step");
}

// Which inputs are scaled: each by itself, and all together as -1. Probabilities and exponents
// have no unit in common with the other inputs.
std::vector<int> choices(const Op& op, const Point& point) {
  std::vector<int> found;
  for (int i = 0; i < std::min<int>(static_cast<int>(point.size()), 3); ++i) {
    if (is_real(point[i])) found.push_back(i);
  }
  const std::string_view name = op.name;
  if (found.size() > 1 && name != "pow" && name.find("cross_entropy") == std::string_view::npos)
    found.push_back(-1);
  return found;
}

Point scaled(const Point& point, int which, double factor) {
  return changed(point, [&](const Tensor& x, std::size_t i) {
    return which < 0 || which == static_cast<int>(i) ? x * factor : x;
  });
}

// Calls check(op, sample, inputs, which).
template <class Check>
void for_each_choice(const Check& check) {
  for (const Op& op : op_table()) {
    if (!is_swept(op)) continue;
    for (const List& sample : samples_for(op, kFloat32, 0)) {
      const Point point = Argument(sample).tensors();
      for (const int which : choices(op, point)) {
        SCOPED_TRACE(text(op.name, to_string(Argument(sample)), ", input ", which));
        check(op, sample, point, which);
      }
    }
  }
}

class RangeSweep : public testing::TestWithParam<Backward> {};

TEST_P(RangeSweep, EveryOpIsRightToThirdOrderWhereTheAnswerFits) {
  for_each_choice([](const Op& op, const List& sample, const Point& point, int which) {
    for (const int exponent : {-120, -100, -70, -50, -35, -20, 5, 7, 20, 35, 50, 70, 100, 120}) {
      // Beyond that, the terms of its products of queries and keys overflow.
      if (std::string_view(op.name).ends_with("attention") && which < 2 && exponent > 35) continue;
      EXPECT_EQ(first_loss(op, sample, scaled(point, which, std::ldexp(1.0, exponent)), GetParam()),
                "")
          << "at 2^" << exponent;
    }
  });
}

TEST_P(RangeSweep, AnInfiniteArgumentOfAnElementwiseOpGivesTheLimit) {
  for_each_choice([](const Op& op, const List& sample, const Point& point, int which) {
    if (which < 0 || !op.has(kElementwise)) return;
    const Derivatives ours(op, sample, in(kFloat32, scaled(in(kFloat64, point), which, 0x1p200)),
                           GetParam());
    const Derivatives far(op, sample, scaled(in(kFloat64, point), which, 0x1.3p200), GetParam());
    const Derivatives further(op, sample, scaled(in(kFloat64, point), which, 0x1.7p250),
                              GetParam());
    for (const auto& [name, begin, end, parent] : far.parts) {
      for (std::size_t i = begin; i < end; ++i) {
        const double limit = further.numbers[i];
        if (!(std::abs(far.numbers[i] - limit) < 1e-12)) continue;
        EXPECT_NEAR(ours.numbers[i], limit, 1e-5 * std::abs(limit) + 1e-12) << name;
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(BothPaths, RangeSweep,
                         testing::Values(Backward::kKernel, Backward::kComposite),
                         [](const auto& info) { return to_string(info.param); });

}  // namespace
}  // namespace twingrad::detail
