// Saved values that are computed again rather than kept. `checkpoint` makes the one kind of
// `Recomputable`.
#pragma once

#include <memory>
#include <vector>

#include "twingrad/autograd/tape/node.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail {

class Recomputed;

/// The stretches that one sweep has found unchanged.
using FreshStretches = HashSet<const Recomputable*>;

/// A stretch of the tape whose nodes have given up their saved values.
class Recomputable {
 public:
  virtual ~Recomputable() = default;

  /// Throws if something that the stretch read has changed since.
  virtual void require_fresh(FreshStretches& known) const = 0;
  /// Records the stretch again. The new nodes hold the values, in the order of the old ones.
  virtual std::vector<Ref<Node>> run(Recomputed& recomputed) const = 0;

  /// The sequences of the stretch's nodes lie between these.
  std::uint64_t first_sequence = 0;
  std::uint64_t last_sequence = 0;
};

/// The stretches that one sweep has recomputed and not yet left behind.
class Recomputed {
 public:
  /// The node that holds `node`'s saved values: itself, or its twin in a recomputed stretch.
  Node& holder_for(Node& node);

 private:
  struct Done {
    std::shared_ptr<const Recomputable> stretch;
    std::vector<Ref<Node>> twins;
  };

  std::vector<Done> done_;
};

/// Throws if a value that the node saved has been changed in place. The caller holds its lock.
void require_fresh(const Node& node, FreshStretches& known);
/// The same for its own values and the library's writes alone, which reads no memory of the host.
void require_same_versions(const Node& node);

}  // namespace twingrad::detail
