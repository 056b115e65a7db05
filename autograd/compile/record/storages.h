// Tells which buffer of a trace an array shows, and what its values depend on.
#pragma once

#include <memory>
#include <vector>

#include "twingrad/autograd/compile/record/snapshot.h"
#include "twingrad/autograd/compile/trace.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail::compiler {

class Storages {
 public:
  explicit Storages(Trace& trace) : trace_(trace) {}

  /// Storage that has not been seen before is captured.
  View view_of(const Array& array);
  /// An output of the statement that the trace gets next, which reads `inputs`. It is not kept
  /// alive. If it is `unforeseeable`, the inputs do not decide its values.
  View add_output(const Array& array, const std::vector<View>& inputs, bool unforeseeable);
  /// `array`'s memory as another storage, so that its uses differ from those of a captured alias.
  Array stand_in(const Array& array, Buffer::Source source, std::int32_t index);
  void mark_overwritten(const View& view);

  /// Whether the array comes from outside; or, more narrowly, is captured.
  bool is_from_outside(const Array& array) const;
  bool is_captured(const Array& array) const;
  /// Whether something still holds an array that a statement made.
  bool has_survivors() const;

  bool is_constant(const View& view) const { return origins_[view.buffer] == Origin::kConstants; }
  /// If the values follow from captured integers, adds those to `pinned` and returns true.
  bool pin(const View& view, std::vector<Snapshot>& pinned);

 private:
  enum class Origin : std::uint8_t { kConstants, kCapturedIntegers, kData };

  struct Known {
    BufferId buffer;
    const std::byte* base;
    /// For an array that was made here. Once it is gone, its address may be another's.
    std::weak_ptr<const void> life{};
    bool is_made_here = false;
  };

  const Known* find(const Array& array) const;
  View noted(View view, Origin origin);

  Trace& trace_;
  HashMap<const void*, Known> known_;
  std::vector<Array> stand_ins_;
  std::vector<Origin> origins_;      // For each buffer.
  std::vector<std::size_t> makers_;  // For each computed buffer, its statement.
  HashSet<View> pinned_;
};

}  // namespace twingrad::detail::compiler
