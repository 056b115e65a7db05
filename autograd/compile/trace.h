// What a recording leaves: statements on views of buffers. Read this first, then recorder.h for how
// a trace is made, passes/passes.h for what happens to it, and program.h for how it runs.
//
// The tape and the view ops are gone: a buffer is one storage, and a view is a way through it. A
// computed buffer is made by one statement, and keeps its value unless it is `overwritten`.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail::compiler {

using BufferId = std::int32_t;

struct View {
  bool defined() const { return buffer >= 0; }
  std::int64_t numel() const;
  /// The elements that it really reads, where a broadcast one counts once.
  std::int64_t distinct_elements() const;
  bool is_contiguous() const;

  friend bool operator==(const View&, const View&) = default;
  template <class H>
  friend H AbslHashValue(H state, const View& v) {
    return H::combine(std::move(state), v.buffer, v.offset, absl::MakeConstSpan(v.shape),
                      absl::MakeConstSpan(v.strides));
  }

  /// Negative for an absent input or an unwanted output.
  BufferId buffer = -1;
  std::int64_t offset = 0;
  Shape shape{};
  Shape strides{};
};

struct Buffer {
  enum Source : std::uint8_t {
    kComputed,
    kConstant,  ///< `array`, which never changes. It may be a weak number.
    kCaptured,  ///< `array`, which is read afresh.
    kArgument,  ///< Argument `index` of each call.
    kGradient,  ///< What leaf `index` holds when a call begins.
  };

  bool is_computed() const { return source == kComputed; }
  /// Whether it has one value throughout a call. Buffers from outside may overlap each other, so
  /// any effect may change them.
  bool is_steady() const { return source == kConstant || (is_computed() && !overwritten); }
  /// Whether its readers may be sent to another buffer with its value.
  bool is_replaceable() const { return is_computed() && !overwritten && !escapes; }
  bool is_weak() const { return array.defined() && array.is_weak(); }

  Source source = kComputed;
  DType dtype = kFloat32;
  Device device{};
  /// Of a computed buffer, which is contiguous.
  Shape shape{};
  /// Offsets count from its first element.
  Array array{};
  std::int32_t index = -1;
  bool overwritten = false;
  /// Whether user code gets to hold it, so that each call must make a new one.
  bool escapes = false;
};

struct Statement {
  /// Those from `kWrite` on are effects, and nothing moves across one.
  enum Kind : std::uint8_t {
    kKernel,      ///< The op's kernel makes the outputs.
    kFused,       ///< The `FusedGroup` in `attrs.payload` does.
    kWrite,       ///< The op's kernel writes over its one output.
    kCustom,      ///< A user's kernel makes the outputs.
    kAccumulate,  ///< The input joins the gradient of `leaf`, and then is that gradient.
    kAssign,      ///< The input, which may be absent, becomes the gradient of `leaf`.
    kHost,        ///< Calls the `Capture::Action` in `attrs.payload`.
  };

  bool is_effect() const { return kind >= kWrite; }
  /// Whether its outputs follow from its inputs alone.
  bool is_pure() const { return kind == kKernel && !op->has(kRandom); }
  bool has(Trait trait) const { return kind == kKernel && op->has(trait); }
  /// A copy, which broadcasts and converts.
  bool is_copy() const { return kind == kKernel && op->primitive.fusing.kind == Fusing::kCopy; }
  bool is_elementwise() const { return is_copy() || has(kElementwise); }
  /// The first one that is wanted.
  const View& output() const;

  Kind kind = kKernel;
  const Op* op = nullptr;
  Attrs attrs{};
  std::vector<View> inputs{};
  std::vector<View> outputs{};
  /// The user's call, for errors.
  const char* call = nullptr;
  std::int32_t leaf = -1;
};

/// A captured leaf, an argument, or else one that the function makes and drops.
struct Leaf {
  /// Null for the last kind.
  Node* node_in(const std::vector<Value>& arguments) const;

  Ref<Node> node{};
  std::int32_t argument = -1;
};

struct Result {
  Value holding(Array array) const;

  View view;
  /// Undefined for a dense result.
  SparsePattern pattern{};
  Layout layout = Layout::kCoo;
  bool on_tape = false;
};

class Trace {
 public:
  Trace() = default;
  Trace(Trace&&) = default;
  Trace& operator=(Trace&&) = default;

  Buffer& operator[](const View& view) { return buffers[view.buffer]; }
  const Buffer& operator[](const View& view) const { return buffers[view.buffer]; }

  // These return a view of the whole buffer.
  View add(Buffer buffer, const Array& like);
  View add_computed(const Shape& shape, DType dtype, Device device);
  /// Equal numbers share a buffer.
  View add_constant(const Array& array);

  /// The view of a constant or captured buffer.
  Array array_for(const View& view) const;
  bool is_whole(const View& view) const;
  /// Whether the statement's kernel may throw on some values.
  bool may_refuse(const Statement& statement) const;
  /// For each statement, the buffers that it is the last to use. Results are never among them.
  std::vector<SmallVector<BufferId, 2>> last_uses() const;
  std::int64_t bytes_of(const View& view) const;
  /// A copy of `name` that lives as long as the trace.
  const char* interned(const char* name);

  std::vector<Buffer> buffers;
  std::vector<Statement> statements;
  std::vector<Result> results;
  std::vector<Leaf> leaves;
  /// The number of leading statements that run only when the indices that they read change.
  std::size_t prelude = 0;

 private:
  std::set<std::string, std::less<>> names_;
  HashMap<std::tuple<DType, bool, std::array<std::uint64_t, 2>>, View> numbers_;
};

}  // namespace twingrad::detail::compiler
