#include <cmath>
#include <optional>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {
namespace {

class Simplifier {
 public:
  explicit Simplifier(Trace& trace) : trace_(trace) {}

  // Returns whether the statement is still needed.
  bool simplify(Statement& s) {
    renames_.apply(s);
    // A complex product with 1 turns an infinite part into NaN.
    if (s.is_elementwise() && s.outputs.size() == 1 && !is_complex(trace_[s.output()].dtype)) {
      absorb_negation(s);
      if (const std::optional<View> same = unchanged_operand(s))
        s = copy_statement(*same, s.output());
    }
    if (s.is_copy() && can_skip_copy(s.inputs[0], s.output())) {
      renames_.add(s.output(), s.inputs[0]);
      return false;
    }
    if (s.has(kNegation)) negations_[s.output().buffer] = s.inputs[0];
    if (s.is_copy() && is_floating(trace_[s.output()].dtype)) {
      if (const double value = value_of(s.inputs[0]); value == 0 || value == 1)
        values_[s.output().buffer] = value;
    }
    return true;
  }

 private:
  // That of all its elements, or NaN if that is not known.
  double value_of(const View& x) const {
    const Array& constant = trace_[x].constant;
    if (constant.defined()) return is_complex(constant.dtype()) ? NAN : number_in(constant).real();
    const auto found = values_.find(x.buffer);
    return found != values_.end() ? found->second : NAN;
  }

  // With the sign of a zero.
  bool is_number(const View& x, double wanted) const {
    const double value = value_of(x);
    return value == wanted && std::signbit(value) == std::signbit(wanted);
  }

  // What `x` is the negative of.
  std::optional<View> negated(const View& x) const {
    const auto found = negations_.find(x.buffer);
    if (found == negations_.end() || !trace_.is_whole(x) ||
        trace_[found->second].dtype != trace_[x].dtype)
      return {};
    return found->second;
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
           !trace_[x].is_weak() && x->numel() == y->numel() && x->is_dense;
  }

  Trace& trace_;
  Renames renames_;
  HashMap<BufferId, View> negations_;  // For the output of each `neg`, its input.
  HashMap<BufferId, double> values_;   // For the arrays that are all 0 or all 1.
};

}  // namespace

void simplify_algebra(Trace& trace) {
  Simplifier simplifier(trace);
  filter_statements(trace,
                    [&](Statement& s, std::size_t /*position*/) { return simplifier.simplify(s); });
}

}  // namespace twingrad::detail::compiler
