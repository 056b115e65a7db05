// `compile` records what a function does, simplifies and fuses it, and replays it for later calls:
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
// A REPLAY DOES NOT RUN THE FUNCTION'S C++. It reads the arguments and the storage of captured
// tensors afresh, draws new random numbers and steps optimizers. But a captured `double`, a handle
// that is rebound and the outcome of a branch stay as they were at the recording.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/function.h"

namespace twingrad {

struct CompileOptions {
  /// If positive, every so many replays are first compared with eager execution. A difference
  /// beyond rounding throws `ErrorCode::kStaleValue`, and the next call records again.
  std::int64_t check_every = 0;
  /// The most recordings to keep. The one that has gone unused for longest makes room.
  std::int64_t cache_size = 16;
};

struct CompileStats {
  /// Calls that ended in a replay, those that first had to record among them.
  std::int64_t replays = 0;
  std::int64_t recordings = 0;
  /// Calls that just ran the function: under `kBoth` or an `AnomalyGuard`, inside `checkpoint` or
  /// another recording, or to let it set itself up.
  std::int64_t eager_calls = 0;
  std::int64_t checks = 0;
  /// Recordings that are kept now, and those that were dropped to make room.
  std::int64_t cached = 0;
  std::int64_t evictions = 0;
  /// Held between calls, for intermediate results.
  std::int64_t workspace_bytes = 0;
};

namespace detail {

/// A function on a flat list. It is passed to each call, since only the call knows the types.
using FlatFunction = std::function<std::vector<Value>(const std::vector<Value>&)>;

class Recordings;

/// The part of `Compiled` that is no template.
class CompiledBase {
 public:
  CompileStats stats() const;
  /// The fused groups and kernels of the latest call, and the bytes that they move.
  std::string explain() const;

 protected:
  explicit CompiledBase(const CompileOptions& options);
  std::vector<Value> call(const FlatFunction& f, const std::vector<Value>& arguments) const;

 private:
  std::shared_ptr<Recordings> recordings_;
};

template <class T>
concept TensorKind =
    std::same_as<T, Tensor> || std::same_as<T, SparseTensor> || std::same_as<T, Value>;

template <TensorKind T>
T as_kind(const Value& value) {
  if constexpr (std::same_as<T, Value>) {
    return value;
  } else {
    return value.operator T();
  }
}

/// The inverse of `as_values`.
template <class Result>
Result from_values(const std::vector<Value>& values) {
  if constexpr (TensorKind<Result>) {
    return as_kind<Result>(values[0]);
  } else if constexpr (requires { typename Result::value_type; }) {
    Result list;
    list.reserve(values.size());
    for (const Value& value : values) list.push_back(as_kind<typename Result::value_type>(value));
    return list;
  } else {
    Result parts;
    auto next = values.begin();
    std::apply([&]<class... Part>(Part&... part) { ((part = as_kind<Part>(*next++)), ...); },
               parts);
    return parts;
  }
}

}  // namespace detail

/// What `compile` returns. It takes and returns what `F` does. Copies share their recordings, and
/// any number of threads may call it.
template <class F>
class Compiled : public detail::CompiledBase {
 public:
  Compiled(F f, const CompileOptions& options)
      : CompiledBase(options), f_(std::make_shared<F>(std::move(f))) {}

  template <detail::TensorKind... Arguments>
  requires std::is_invocable_v<F&, const Arguments&...>
  auto operator()(const Arguments&... arguments) const {
    return run({Value(arguments)...}, [this](const std::vector<Value>& values) {
      return std::apply(*f_, detail::from_values<std::tuple<Arguments...>>(values));
    });
  }

  template <detail::TensorKind Kind = Tensor>
  requires std::is_invocable_v<F&, detail::ListOf<Kind>>
  auto operator()(const std::vector<Kind>& arguments) const {
    return run({arguments.begin(), arguments.end()}, [this](const std::vector<Value>& values) {
      return (*f_)(detail::from_values<std::vector<Kind>>(values));
    });
  }

 private:
  template <class Typed>
  auto run(const std::vector<Value>& arguments, const Typed& typed) const {
    using Result = decltype(typed(arguments));
    if constexpr (std::is_void_v<Result>) {
      call([&](const std::vector<Value>& values) { return typed(values), std::vector<Value>(); },
           arguments);
    } else {
      return detail::from_values<Result>(
          call([&](const std::vector<Value>& values) { return detail::as_values(typed(values)); },
               arguments));
    }
  }

  std::shared_ptr<F> f_;
};

/// `f` takes any number of `Tensor`, `SparseTensor` or `Value` parameters, or one vector of them.
/// It returns nothing, one of the three, or a vector, pair or tuple of them. Its results cannot be
/// differentiated from outside: take gradients inside `f`. docs/compile.md has the rest.
template <class F>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace twingrad
