// Saved values that are computed again rather than kept. `checkpoint` makes the one kind of
// `Replay`.
#pragma once

#include <memory>
#include <vector>

#include "twingrad/autograd/node.h"

namespace twingrad::detail {

class Replays;

/// A stretch of the tape whose nodes have given up their saved values.
class Replay {
 public:
  virtual ~Replay() = default;

  /// Throws if something that the stretch read has changed since.
  virtual void require_fresh() const = 0;
  /// Records the stretch again. The new nodes hold the values, in the order of the old ones.
  virtual std::vector<Ref<Node>> run(Replays& replays) const = 0;

  /// No node of the stretch is older.
  std::uint64_t first_sequence = 0;
};

/// The stretches that one sweep has replayed and not yet left behind.
class Replays {
 public:
  /// The node that holds `node`'s saved values: itself, or its twin in a replay.
  Node& holder_for(Node& node);

 private:
  struct Done {
    std::shared_ptr<const Replay> replay;
    std::vector<Ref<Node>> twins;
  };

  std::vector<Done> done_;
};

/// Throws if a value that the node saved has been changed in place. The caller holds its lock.
void require_fresh(const Node& node);

}  // namespace twingrad::detail
