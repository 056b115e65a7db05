// Each pass is run again and again, with a fault at its first chance, at its second, and so on.
#include <functional>
#include <new>
#include <utility>

#include "tests/faults/injection.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

/// Ends in a backward pass to the weight that it was made for.
using Pass = std::function<void()>;
using MakePass = std::function<Pass(const Tensor& weight)>;

const Tensor& features() {
  static const Tensor x = uniform({5, 3});
  return x;
}

// The gradient of a loss on a gradient, which takes both backward passes.
void backward_twice(const Tensor& y, const Tensor& weight) {
  sum(square(grad(sum(square(y)), weight, {.create_graph = true}))).backward();
}

class Faults : public testing::TestWithParam<Fault> {
 protected:
  static void expect_survival(const MakePass& make_pass) {
    const ThreadsGuard one_thread(1);
    const Tensor start = uniform({3, 3});
    const Tensor reference = clone(start).requires_grad_();
    // The first passes set up what the thread and the process keep.
    for (int i = 0; i < 2; ++i) make_pass(clone(start).requires_grad_())();
    make_pass(reference)();

    std::int64_t after = 0;
    for (bool struck = true; struck && !HasFailure(); ++after) {
      const std::pair before(live_blocks(), memory_stats().allocated_bytes);
      {
        const Tensor weight = clone(start).requires_grad_();
        const Pass pass = make_pass(weight);
        const bool finished = finishes(pass, after);
        struck = !finished || Injection::struck();
        if (!finished) {
          ASSERT_FALSE(weight.grad().defined()) << "after a fault at chance " << after;
          pass();
        }
        ASSERT_TRUE(is_close(weight.grad(), reference.grad())) << "at chance " << after;
      }
      const std::pair afterwards(live_blocks(), memory_stats().allocated_bytes);
      ASSERT_EQ(afterwards, before) << "after a fault at chance " << after;
    }
    EXPECT_GT(after, 1) << "the fault had no chance";
  }

 private:
  static bool finishes(const Pass& pass, std::int64_t after) {
    empty_cache();  // So that the pool has to ask the system.
    try {
      const Injection injection(GetParam(), after);
      pass();
      return true;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory) << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_NE(GetParam(), Fault::kPool);
    } catch (const Injected&) {
      EXPECT_EQ(GetParam(), Fault::kCallback);
    }
    return false;
  }
};

CustomOp fragile_cube() {
  return custom_op("cube", {.kernel = [](const Tensor& x) { return maybe_throw(), pow(x, 3); },
                            .composite = [](const Tensor& x) { return maybe_throw(), x * x * x; },
                            .backward =
                                [](CustomCall& call) {
                                  return maybe_throw(), 3 * call.grad() * square(call.input(0));
                                }});
}

TEST_P(Faults, InDenseOpsOnEachPath) {
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    expect_survival([](const Tensor& w) {
      return [w, cube = fragile_cube()] {
        const Tensor h = layer_norm(cube(matmul(features(), w)), {3});
        backward_twice(cumprod(softmax(h, 1), 0) / (2 + tanh(slice(h, 1, 0, 1))), w);
      };
    });
  }
}

TEST_P(Faults, InDecompositionsAndSorts) {
  expect_survival([](const Tensor& w) {
    return [w, cube = fragile_cube()] {
      const Tensor a = matmul(w, transpose(w, 0, 1)) + eye(3, {kFloat64});
      backward_twice(det(a) * sort(solve(cholesky(a), cube(w))).values, w);
    };
  });
}

// A pattern that outlives the pass must not keep a grouping that was built by half.
TEST_P(Faults, InScatterAndSparseOps) {
  expect_survival([](const Tensor& w) {
    const Tensor at = tensor({{0, 0, 0, 1, 1, 1, 2, 2, 2}, {2, 0, 1, 1, 0, 2, 0, 1, 2}});
    return [w, cube = fragile_cube(), layout = sparse_pattern(at, {3, 3})] {
      const SparseTensor a = softmax(assemble(layout.pattern, layout.slots, flatten(w)), 0);
      const Tensor index = tensor({2, 0, 2, 1, 0});
      const Tensor rows = scatter_softmax(cube(matmul(features(), w)), index, {.dim = 0});
      const Tensor nodes = scatter_max(rows, index, {.dim = 0}).values;
      backward_twice(matmul(matmul(a, a) + a, nodes) + solve(a, nodes), w);
    };
  });
}

TEST_P(Faults, InCheckpointsHooksAndTransforms) {
  expect_survival([](const Tensor& w) {
    return [w, cube = fragile_cube()] {
      const auto block = [w, cube](const Tensor& x) { return cube(sin(matmul(x, w))); };
      const Tensor h = checkpoint(block, features());
      h.register_hook([](const Tensor& /*gradient*/) { maybe_throw(); });
      backward_twice(jvp(block, h, features()).derivative, w);
    };
  });
}

Pass compiled_pass(const Tensor& w) {
  const auto step = compile(
      [w, cube = fragile_cube()](const Tensor& x) { backward_twice(cube(tanh(matmul(x, w))), w); });
  return [step] { step(features()); };
}

TEST_P(Faults, InARecording) { expect_survival(compiled_pass); }

TEST_P(Faults, InAReplay) {
  expect_survival([](const Tensor& w) {
    Pass pass = compiled_pass(w);
    pass();
    w.zero_grad();
    return pass;
  });
}

INSTANTIATE_TEST_SUITE_P(, Faults,
                         testing::Values(Fault::kPool, Fault::kNew, Fault::kAllMemory,
                                         Fault::kCallback));

}  // namespace
}  // namespace twingrad
