#include "twingrad/autograd/tape/node.h"

#include <utility>

namespace twingrad::detail {

// Deleting a node drops its edges, which may bring it here again. Nested calls only queue their
// node for the outermost one, so the stack stays flat however long the tape is.
template <>
void destroy<Node>(RefCounted* object) noexcept {
  static constinit thread_local Node* queue = nullptr;
  static constinit thread_local bool draining = false;
  auto* const node = static_cast<Node*>(object);
  node->next_to_destroy = std::exchange(queue, node);
  if (std::exchange(draining, true)) return;
  while (queue != nullptr) delete std::exchange(queue, queue->next_to_destroy);
  draining = false;
}

}  // namespace twingrad::detail
