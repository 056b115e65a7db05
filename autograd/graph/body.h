// A *body* is a recorded function that reads nothing but its arguments and C++ numbers. An op such
// as `scan` or `root` carries one as its payload, and takes the tensors that the user's function
// captured as inputs of its own, so that the tape and the transforms see them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/compile/run/pool.h"
#include "twingrad/autograd/function.h"
#include "twingrad/autograd/graph/equations.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/lists.h"

namespace twingrad::detail {

class Body;
struct BodyProgram;
using SharedBody = std::shared_ptr<const Body>;

/// Any number of threads may use one.
class Body {
 public:
  /// Tells a derived body from the others of its parent: a name, and any numbers that it needs.
  struct Key {
    bool operator<(const Key& other) const {
      return std::tie(name, numbers) < std::tie(other.name, other.numbers);
    }

    std::string_view name;
    std::vector<std::int64_t> numbers{};
  };

  explicit Body(Equations recorded);
  ~Body();

  /// By ordinary ops, which the tape and the observers see. For speed, there is `BodyRun`.
  TensorVector operator()(const TensorVector& arguments) const;

  /// The body of `f`, which calls this one, as a derivative does. It is recorded once for each key,
  /// grad mode and path, on floating arguments that require gradients.
  SharedBody derived(Key key, const Function& f, absl::FunctionRef<TensorVector()> examples) const;

  const GraphValue& argument(std::size_t i) const {
    return equations.values[equations.arguments[i]];
  }
  const GraphValue& result(std::size_t k) const { return equations.values[equations.results[k]]; }

  const Equations equations;

 private:
  friend class BodyRun;

  mutable std::mutex mutex_;
  mutable std::map<Key, SharedBody> derived_;
  mutable compiler::Pool<BodyProgram> programs_;
};

/// Surrounds the work that an op does with its body. No observer sees that, and it is on no tape.
class Sealed {
 public:
  Sealed() = default;
  ~Sealed() {
    thread_state.unfused = unfused_;
    thread_state.checks_slopes = checks_slopes_;
  }

 private:
  Observer::Pause unseen_;
  OwnGradMode no_grad_{false};
  bool unfused_ = std::exchange(thread_state.unfused, false);
  std::optional<bool> checks_slopes_ = std::exchange(thread_state.checks_slopes, std::nullopt);
};

/// Elements `begin` to before `end`.
inline TensorVector part_of(const TensorVector& all, std::size_t begin, std::size_t end) {
  return {all.data() + begin, all.data() + end};
}

inline TensorVector operator+(TensorVector first, const TensorVector& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Like the examples, but on no tape, and requiring gradients if they are floating or complex.
TensorVector as_variables(TensorVector examples);

}  // namespace twingrad::detail
