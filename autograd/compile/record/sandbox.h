// While a sandbox lives, whatever its thread does to tensors, gradients, optimizers and the random
// stream can be taken back, and is unless it has been committed.
#pragma once

#include <utility>
#include <vector>

#include "twingrad/autograd/compile/record/snapshot.h"
#include "twingrad/autograd/compile/trace.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/core/random.h"

namespace twingrad::detail::compiler {

/// Copies of all that a call left behind. Any array may be undefined.
struct Outcome {
  struct Change {
    /// Equal for the same leaf, or the same elements, in another call.
    View place;
    bool is_gradient;
    Array before;
    Array after;
  };

  std::vector<Array> results;
  std::vector<Change> changes;
};

class Sandbox : public Capture {
 public:
  Sandbox() { thread_state.capture = this; }
  virtual ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  /// Lets go of the handles and leaves that nothing else holds, and tells what else has changed.
  std::vector<Outcome::Change> settle();
  void commit();

  void set_requires_grad(const Tensor& x, bool /*required*/) override { handle_for(x); }
  void write(const Op& /*op*/, Arrays /*inputs*/, const Array& target) override {
    preserve(target);
  }
  void preserve(const Array& target) override;
  Array grad_of(Node& leaf) override { return shadow_of(leaf).gradient; }
  void assign_grad(Node& leaf, const Array& gradient) override;
  void accumulate_grad(Node& leaf, const Array& gradient) override;
  void set_flag(Flag& flag, bool old, bool value) override;
  bool defers(const Lifeline& owner, const Action& again, const Action& undo) override;

 protected:
  struct Handle {
    /// Undefined after `settle`, if it was the function's own.
    Tensor tensor;
    bool was_on_tape;
  };
  /// Stands in for a leaf's gradient, which other threads may be adding to.
  struct Shadow {
    /// Null after `settle`, if it was the function's own.
    Ref<Node> leaf;
    Array original;
    Array gradient;
    bool is_set = false;
  };

  /// These return a position in the lists below.
  std::size_t handle_for(const Tensor& x);
  std::size_t shadow_for(Node& leaf);
  Shadow& shadow_of(Node& leaf) { return shadows_[shadow_for(leaf)]; }

  std::vector<Handle> handles_;
  std::vector<Shadow> shadows_;

 private:
  Generator callers_stream_ = default_generator();
  const RandomState first_draw_ = callers_stream_.state();
  const GeneratorGuard own_stream_{Generator(first_draw_)};

  HashMap<const void*, std::size_t> positions_;  // Of handles and of leaves.
  std::vector<Snapshot> arrays_;
  HashSet<View> preserved_;
  std::vector<std::pair<Lifeline::Watch, Action>> undos_;
  bool is_committed_ = false;
};

}  // namespace twingrad::detail::compiler
