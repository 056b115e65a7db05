// Pending kernels as the passes see them: statements on views of buffers. A buffer is one storage,
// which one statement makes and nothing changes. Read record/recorder.h first, then this, then
// passes/passes.h for what happens to a trace, and run/cache.h for how it comes to run.
//
// All sizes are in two tables, of geometries and of attributes, to which the statements point. So a
// trace takes on other sizes when the tables are filled anew, and the passes take two entries for
// equal only if they are one.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <tuple>
#include <vector>

#include "twingrad/autograd/op/op.h"
#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail::compiler {

using BufferId = std::int32_t;

/// Where a view's elements lie, counted from the first element of its buffer.
struct Geometry {
  std::int64_t numel() const { return extent(shape, 0, rank(shape)); }
  /// The elements that it really reads, where a broadcast one counts once.
  std::int64_t distinct_elements() const;

  std::int64_t offset = 0;
  Shape shape{};
  Shape strides{};
  /// Contiguous, and with no offset.
  bool is_dense = true;
};

inline const Geometry kFirstElement{};

struct View {
  bool defined() const { return buffer >= 0; }
  const Geometry* operator->() const { return geometry; }

  friend bool operator==(const View&, const View&) = default;
  template <class H>
  friend H AbslHashValue(H state, const View& v) {
    return H::combine(std::move(state), v.buffer, v.geometry);
  }

  /// Negative for an absent input or an unwanted output.
  BufferId buffer = -1;
  const Geometry* geometry = &kFirstElement;
};
using Views = SmallVector<View, 2>;

struct Buffer {
  enum Source : std::uint8_t {
    kComputed,
    kInput,     ///< An array that each run is given.
    kNumber,    ///< A C++ number that each run is given, at position `index` of its numbers.
    kConstant,  ///< The C++ number `constant`.
  };

  bool is_computed() const { return source == kComputed; }
  bool is_weak() const { return source >= kNumber; }
  /// Whether its readers may be sent to another buffer with its value.
  bool is_replaceable() const { return is_computed() && !is_kept; }

  Source source = kComputed;
  DType dtype = kFloat32;
  Device device{};
  /// Of a computed buffer, all of it. Of an input, the first view that was read.
  const Geometry* geometry = &kFirstElement;
  Array constant{};
  std::int32_t index = -1;
  /// Whether a tensor or a tape holds it, so that it is a result.
  bool is_kept = false;
};

/// The op's kernel makes the outputs.
struct Statement {
  bool has(Trait trait) const { return op->has(trait); }
  /// A copy, which broadcasts and converts.
  bool is_copy() const { return op->primitive.fusing.kind == Fusing::kCopy; }
  bool is_elementwise() const { return is_copy() || has(kElementwise); }
  /// The first one that is wanted.
  const View& output() const;
  /// With `wanted`, but without the payload.
  Attrs kernel_attrs() const;

  const Op* op = nullptr;
  Views inputs{};
  Views outputs{};
  const Attrs* attrs = &kNoAttrs;
  /// Its position among the payloads that each run is given, if it has one.
  std::int32_t payload = -1;
};

class Trace {
 public:
  Trace() = default;
  Trace(Trace&&) = default;
  Trace& operator=(Trace&&) = default;

  Buffer& operator[](const View& view) { return buffers[view.buffer]; }
  const Buffer& operator[](const View& view) const { return buffers[view.buffer]; }

  // These return a view of the whole buffer.
  View add(Buffer buffer);
  /// Equal numbers share a buffer.
  View add_constant(const Array& number);

  bool is_whole(const View& view) const {
    return (*this)[view].is_computed() && view.geometry == (*this)[view].geometry;
  }
  bool may_refuse(const Statement& s) const { return s.op->may_refuse((*this)[s.output()].dtype); }
  /// For each statement, the buffers that it is the last to use. Those that are kept are left out.
  std::vector<SmallVector<BufferId, 2>> last_uses() const;
  std::int64_t bytes_of(const View& view) const;
  /// 0 unless it is computed.
  std::int64_t bytes_of(BufferId id) const;

  std::vector<Buffer> buffers;
  std::vector<Statement> statements;

  /// An entry of a table, and where a record (record/log.h) describes it.
  template <class T>
  struct Entry {
    T value;
    std::size_t in_structure;
    std::size_t in_sizes;
  };
  std::deque<Entry<Geometry>> geometries;
  std::deque<Entry<Attrs>> attributes;

 private:
  HashMap<std::pair<DType, std::array<std::uint64_t, 2>>, View> constants_;
};

}  // namespace twingrad::detail::compiler
