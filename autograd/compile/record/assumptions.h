// What a recording took for granted. A call for which all of it holds may replay that recording.
#pragma once

#include <utility>
#include <vector>

#include "twingrad/autograd/compile/record/snapshot.h"
#include "twingrad/autograd/compile/trace.h"
#include "twingrad/autograd/flag.h"

namespace twingrad::detail::compiler {

/// All that a function can tell about an argument without reading it.
class ArgumentType {
 public:
  explicit ArgumentType(const Value& argument);
  bool fits(const Value& argument) const;

 private:
  enum class Role : std::uint8_t { kConstant, kFrozenLeaf, kLeaf, kResult };
  static Role role_of(const Tensor& x);

  bool defined_;
  SparsePattern pattern_;
  Layout layout_ = Layout::kCoo;
  Shape shape_;
  Shape strides_;
  DType dtype_ = kBool;
  Device device_;
  Role role_ = Role::kConstant;
  bool read_only_ = false;
};

struct Assumptions {
  /// A captured tensor. `Module::to` can give it another array.
  struct Handle {
    Tensor tensor;
    Array array;
    bool on_tape;
  };
  struct FlagValue {
    Lifeline::Watch life;
    const Flag* flag;
    bool value;
  };

  /// Whether they can never hold again.
  bool have_lapsed() const;
  bool hold_for(const std::vector<Value>& arguments) const;
  /// A backward pass in the function takes each argument for a variable of its own. This throws
  /// where eager execution would not.
  void require_separate_variables(const std::vector<Value>& arguments) const;

  bool grad_enabled = true;
  Backward path = Backward::kKernel;
  Device device;
  std::vector<ArgumentType> types;
  std::vector<Handle> handles;
  std::vector<FlagValue> flags;
  /// Of the optimizers, schedules and custom ops that it uses.
  std::vector<Lifeline::Watch> lives;
  /// Captured indices from which it took a shape or a sparse pattern.
  std::vector<Snapshot> indices;
  /// The leaves whose earlier gradients it read, and whether each had one.
  std::vector<std::pair<Leaf, bool>> gradients;
  bool differentiates = false;
};

}  // namespace twingrad::detail::compiler
