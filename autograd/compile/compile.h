// `compile` makes a function faster, and changes nothing else about it:
//
//   auto step = compile([&](const Tensor& x, const Tensor& labels) {
//     const Tensor loss = cross_entropy(network(x), labels);
//     loss.backward();
//     adam.step();
//     adam.zero_grad();
//     return loss;
//   });
//   for (const Batch& batch : batches) step(batch.x, batch.labels);
//
// Each call runs the function's C++, but its ops are only recorded. When a value is needed, they
// run as a fused program, which is kept for later calls with the same ops at any size.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/function.h"

namespace twingrad {

struct CompileOptions {
  /// If positive, every so many calls also run their kernels one by one. A difference beyond
  /// rounding throws `ErrorCode::kTwinsDisagree`.
  std::int64_t check_every = 0;
  /// For how many different calls programs are kept. The one that has gone unused for longest makes
  /// room.
  std::int64_t cache_size = 16;
};

struct CompileStats {
  /// Calls that programs served.
  std::int64_t replays = 0;
  /// Runs of the passes that simplify and fuse.
  std::int64_t recordings = 0;
  /// The other calls: under `kBoth` or an `AnomalyGuard`, inside `checkpoint`, a transform that
  /// records or another compiled function, or while recording does not pay.
  std::int64_t eager_calls = 0;
  std::int64_t checks = 0;
  /// Recordings that are kept now, and those that were dropped to make room.
  std::int64_t cached = 0;
  std::int64_t evictions = 0;
  /// Held between calls, for intermediate results and checked indices.
  std::int64_t workspace_bytes = 0;
};

namespace detail {

/// The part of `Compiled` that is no template.
class CompiledBase {
 public:
  CompileStats stats() const;
  /// The fused groups and kernels of the latest call, the bytes that they move, and what made any
  /// of them run before the end.
  std::string explain() const;

 protected:
  explicit CompiledBase(const CompileOptions& options);

  /// Surrounds one run of the function. If that throws, its ops still run.
  class Call {
   public:
    explicit Call(const CompiledBase& compiled);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    void finish();

   private:
    struct Recording;
    std::unique_ptr<Recording> recording_;
  };

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// What `compile` returns. It takes and returns what `F` does. Copies share the function and its
/// programs, and any number of threads may call it if they may call `F`.
template <class F>
class Compiled : public detail::CompiledBase {
 public:
  Compiled(F f, const CompileOptions& options)
      : CompiledBase(options), f_(std::make_shared<F>(std::move(f))) {}

  template <class... Arguments>
  requires std::invocable<F&, Arguments...>
  decltype(auto) operator()(Arguments&&... arguments) const {
    return run(std::forward<Arguments>(arguments)...);
  }

  /// For a list in braces.
  template <class Kind = Tensor>
  requires std::invocable<F&, detail::ListOf<Kind>>
  decltype(auto) operator()(std::initializer_list<Kind> arguments) const {
    return run(std::vector<Kind>(arguments));
  }

 private:
  template <class... Arguments, class Result = std::invoke_result_t<F&, Arguments...>>
  Result run(Arguments&&... arguments) const {
    Call call(*this);
    if constexpr (std::is_void_v<Result>) {
      std::invoke(*f_, std::forward<Arguments>(arguments)...);
      call.finish();
    } else {
      Result result = std::invoke(*f_, std::forward<Arguments>(arguments)...);
      call.finish();
      return std::forward<Result>(result);
    }
  }

  std::shared_ptr<F> f_;
};

/// `f` may take and return anything. docs/compile.md tells what makes it fast.
template <class F>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace twingrad
