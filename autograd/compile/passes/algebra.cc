#include <cmath>
#include <optional>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {
namespace {

// For each buffer, how many effects have begun by the time of its last reader.
std::vector<std::size_t> effects_by_last_read(const Trace& trace) {
  std::vector<std::size_t> counts(trace.buffers.size());
  std::size_t effects = 0;
  for (const Statement& s : trace.statements) {
    if (s.is_effect()) ++effects;
    for (const View& x : s.inputs) {
      if (x.defined()) counts[x.buffer] = effects;
    }
  }
  return counts;
}

class Simplifier {
 public:
  explicit Simplifier(Trace& trace) : trace_(trace), last_read_(effects_by_last_read(trace)) {}

  // Returns whether the statement is still needed.
  bool simplify(Statement& s) {
    renames_.apply(s);
    if (s.is_effect()) ++effects_;
    // A complex product with 1 turns an infinite part into NaN.
    if (s.is_elementwise() && s.outputs.size() == 1 && !is_complex(trace_[s.output()].dtype)) {
      absorb_negation(s);
      if (const std::optional<View> same = unchanged_operand(s))
        s = copy_statement(s, *same, s.output());
    }
    if (s.is_copy() && can_skip_copy(s.inputs[0], s.output())) {
      renames_.add(s.output(), s.inputs[0]);
      return false;
    }
    if (s.has(kNegation) && trace_[s.output()].is_steady())
      negations_[s.output().buffer] = {s.inputs[0], effects_};
    return true;
  }

 private:
  // With the sign of a zero.
  bool is_number(const View& x, double wanted) const {
    const Buffer& buffer = trace_[x];
    if (buffer.source != Buffer::kConstant || buffer.array.rank() > 0 || !buffer.device.is_cpu())
      return false;
    const double value = buffer.dtype == kFloat64   ? *buffer.array.data<double>()
                         : buffer.dtype == kFloat32 ? *buffer.array.data<float>()
                         : buffer.dtype == kInt64
                             ? static_cast<double>(*buffer.array.data<std::int64_t>())
                             : NAN;
    return value == wanted && std::signbit(value) == std::signbit(wanted);
  }

  // What `x` is the negative of.
  std::optional<View> negated(const View& x) const {
    const auto found = negations_.find(x.buffer);
    if (found == negations_.end() || !trace_.is_whole(x)) return {};
    const auto& [source, effects] = found->second;
    if (trace_[source].dtype != trace_[x].dtype ||
        !(trace_[source].is_steady() || effects == effects_))
      return {};
    return source;
  }

  void absorb_negation(Statement& s) const {
    if (s.op->primitive.opposite == nullptr) return;
    if (s.has(kCommutative) && !negated(s.inputs[1]) && negated(s.inputs[0]))
      std::swap(s.inputs[0], s.inputs[1]);
    if (const std::optional<View> source = negated(s.inputs[1])) {
      s.op = &s.op->primitive.opposite();
      s.inputs[1] = *source;
    }
  }

  std::optional<View> unchanged_operand(const Statement& s) const {
    if (s.has(kNegation)) return negated(s.inputs[0]);
    const std::optional<double>& neutral = s.op->primitive.neutral;
    if (!neutral) return {};
    if (is_number(s.inputs[1], *neutral)) return s.inputs[0];
    if ((s.has(kCommutative) || s.has(kNeutralFirst)) && is_number(s.inputs[0], *neutral))
      return s.inputs[1];
    return {};
  }

  bool can_skip_copy(const View& x, const View& y) const {
    return trace_[y].is_replaceable() && trace_[x].dtype == trace_[y].dtype &&
           !trace_[x].is_weak() && x.numel() == y.numel() && x.is_contiguous() &&
           (trace_[x].is_steady() || last_read_[y.buffer] <= effects_);
  }

  Trace& trace_;
  const std::vector<std::size_t> last_read_;
  std::size_t effects_ = 0;
  Renames renames_;
  // For the output of each `neg`, its input and the effects before it.
  HashMap<BufferId, std::pair<View, std::size_t>> negations_;
};

}  // namespace

void simplify_algebra(Trace& trace) {
  Simplifier simplifier(trace);
  filter_statements(trace,
                    [&](Statement& s, std::size_t /*position*/) { return simplifier.simplify(s); });
}

}  // namespace twingrad::detail::compiler
