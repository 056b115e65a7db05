// Times the kernel against the composite, for every op of the table that has both. A few large
// programs supply the inputs of the ops that are not elementwise. The exit status is 1 if one of
// those ops is in none of them.
#include <twingrad/twingrad.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <map>

#include "device_flag.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/arguments.h"
#include "twingrad/autograd/op/dispatch.h"

namespace {

using namespace twingrad;
using namespace twingrad::detail;

const Shape kShape{4096, 64};

struct Example {
  std::vector<Tensor> inputs;
  Attrs attrs;
};

// Keeps the first call of each op.
class Examples final : public Observer {
 public:
  std::map<const Op*, Example> found;

 private:
  void observe(const Call& call) override {
    found.try_emplace(&call.op, Example{{call.inputs.begin(), call.inputs.end()}, call.attrs});
  }
};

// Within the domain of nearly every op.
Tensor values(const Shape& shape = kShape) { return 0.2 + 0.6 * rand(shape); }

std::map<const Op*, Example> examples() {
  const Tensor x = values().requires_grad_();
  const Tensor index = randint(400, {kShape[0]});
  const Tensor row = values({kShape[1]}).requires_grad_();
  const SparseTensor s =
      sparse_coo(randint(kShape[0], {2, 40'000}), values({40'000}), {kShape[0], kShape[0]})
          .requires_grad_();
  Examples seen;
  for (const Tensor& y :
       {softmax(x, 1), log_softmax(x, 1), logsumexp(x, 1), cross_entropy(x, index % kShape[1]),
        layer_norm(x, {kShape[1]}, row, row), linear(x, values({kShape[1], kShape[1]}), row),
        mean(x, 1), cumprod(x + 0.5, 1), prod(x + 0.5, 1), matmul(s, x),
        scatter_sum(x, index, {.dim = 0}), scatter_mul(x, index, {.dim = 0}),
        scatter_max(x, index, {.dim = 0}).values, scatter_min(x, index, {.dim = 0}).values,
        scatter_softmax(x, index, {.dim = 0}), scatter_log_softmax(x, index, {.dim = 0}),
        scatter_logsumexp(x, index, {.dim = 0})}) {
    y.backward(rand_like(y));
  }
  invoke(op_named("sgd_step"), {values(), values(), values(), 0.01, 0.9});
  invoke(op_named("adam_step"), {values(), values(), values(), values()});
  for (const Op& op : op_table()) {
    if (!op.has(kElementwise) || op.primitive.composite == nullptr) continue;
    // Of an activation's parameters, only the numbers are inputs of its op.
    const std::string_view signature = op.function.signature;
    Example example{{op.name == std::string_view("acosh_grad") ? 1 + values() : values()}, {}};
    const bool takes_more = op.has(kBackward) || signature.find("slope") != signature.npos ||
                            signature.find("alpha") != signature.npos;
    for (auto more = takes_more ? std::count(signature.begin(), signature.end(), ',') : 0; more > 0;
         --more) {
      example.inputs.push_back(clone(example.inputs[0]));
    }
    seen.found.insert_or_assign(&op, example);
  }
  return std::move(seen.found);
}

// The twins take turns, so that a slow spell of the machine hits both.
std::array<double, 2> best_microseconds(const Op& op, const Example& example) {
  using Clock = std::chrono::steady_clock;
  std::array best{HUGE_VAL, HUGE_VAL};
  int runs = 0;
  for (const auto end = Clock::now() + std::chrono::milliseconds(150);
       runs < 10 || Clock::now() < end; ++runs) {
    const auto start = Clock::now();
    (runs % 2 == 0 ? run_kernel : run_composite)(op, borrow_all(example.inputs), example.attrs,
                                                 default_device());
    synchronize(default_device());
    const std::chrono::duration<double, std::micro> taken = Clock::now() - start;
    best[runs % 2] = std::min(best[runs % 2], taken.count());
  }
  return best;
}

int compare_twins() {
  const std::map<const Op*, Example> all = examples();
  const NoGradGuard no_grad;
  const BackwardGuard path(Backward::kComposite);
  int status = 0;
  std::printf("%-24s %10s %13s %8s\n", "op", "kernel us", "composite us", "ratio");
  for (const Op& op : op_table()) {
    if (!op.primitive.has_kernel() || op.primitive.composite == nullptr) continue;
    if (!all.contains(&op)) {
      std::printf("%-24s has no example\n", op.name);
      status = 1;
      continue;
    }
    const auto [kernel, composite] = best_microseconds(op, all.at(&op));
    std::printf("%-24s %10.0f %13.0f %8.2f\n", op.name, kernel, composite, composite / kernel);
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) { return on_chosen_device(argc, argv, compare_twins); }
