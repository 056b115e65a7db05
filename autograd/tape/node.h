// The tape is a graph of nodes. Each recorded op makes one, with edges to the nodes of its inputs,
// and each leaf that requires gradients has one without an op. Edges point only backward and nodes
// hold arrays rather than tensors, so there are no cycles.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "twingrad/autograd/tape/saved.h"
#include "twingrad/core/array.h"
#include "twingrad/core/runtime/spin_lock.h"
#include "twingrad/kernels/kernel.h"

namespace twingrad::detail {

class Hook;
class Recomputable;
struct Node;
struct Op;
template <>
void destroy<Node>(RefCounted* object) noexcept;

/// One output of a node. A null node marks a constant.
struct Edge {
  Ref<Node> node;
  std::uint32_t output = 0;
};

struct Node : RefCounted, Pooled {
  struct Input {
    Edge edge;
    Saved saved;
  };
  struct Output {
    Output(const Shape& sizes, DType type) : shape(sizes), dtype(type) {}
    Shape shape;
    DType dtype;
    Saved saved;
  };
  struct PooledAttrs : Attrs, Pooled {
    explicit PooledAttrs(const Attrs& attrs) : Attrs(attrs) {}
  };

  /// What few nodes need.
  struct Extras {
    std::vector<std::shared_ptr<Hook>> hooks;
    /// Where the saved values come from if the node has given them up, and its position there.
    std::shared_ptr<const Recomputable> stretch;
    std::size_t position = 0;
  };

  Node(const Op* recorded, Device place) : op(recorded), device(place) {}

  bool is_leaf() const { return op == nullptr; }
  const Attrs& attrs() const { return own_attrs ? *own_attrs : kNoAttrs; }

  Extras& extras_to_write() {
    if (!extras) extras = std::make_unique<Extras>();
    return *extras;
  }

  const Op* op;
  /// Exceeds the sequence of every input's node, whichever thread made that.
  std::uint64_t sequence = 0;
  Device device;
  std::unique_ptr<PooledAttrs> own_attrs;
  std::unique_ptr<Extras> extras;
  SmallVector<Input, 2> inputs;
  SmallVector<Output, 1> outputs;

  bool has_saved = false;
  bool frozen = false;  ///< A leaf that no longer requires gradients.
  SpinLock lock;        ///< Guards the saved values, the extras, `freed` and `grad`.
  bool freed = false;
  /// 1 if the op has a `smooth_square`, one more for each `proportional` op since, and otherwise 0.
  std::uint8_t kink_depth = 0;
  Array grad;  ///< What `backward` has accumulated in a leaf.

  Node* next_to_destroy = nullptr;
};

}  // namespace twingrad::detail
