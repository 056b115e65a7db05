// Turns sums and products into expressions on lines (lines.h). Such a step is *deferred* if each of
// its elements is read about once: it then becomes part of the expressions that read it.
#pragma once

#include <vector>

#include "twingrad/kernels/cpu/elementwise/lines.h"
#include "twingrad/kernels/cpu/fused/builder.h"

namespace twingrad::detail::cpu {

/// Columns or elements at even steps.
struct Run {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t length = 0;
};

using Expression = std::vector<LineOp>;

/// An expression and where its values go.
struct LineWork {
  /// Takes on `next` as one more repeat, if it is the same on lines that have moved by even steps.
  bool absorb(const LineWork& next);
  /// An instruction that reads and writes what this does.
  Instruction instruction() const;
  std::int64_t work_per_row() const;

  Expression ops;
  std::int64_t length;
  Line out;
  std::int64_t repeats = 1;
};

/// A sum, a difference, a product or a plain copy, all in float32 or all in float64.
bool is_arithmetic(const FusedStep& step, const FusedGroup& group);

class Expressions {
 public:
  Expressions(Lowering& to, DType dtype) : to_(to), dtype_(dtype) {}

  /// How much of a run of the operands' columns is one line in all that they are computed from.
  struct Reach {
    std::int64_t length;
    /// Whether some line must be copied first, since its elements lie apart.
    bool is_strided = false;
  };
  Reach reach(const FusedOperand& x, const Run& columns) const;
  Reach reach(const FusedStep& step, const Run& columns) const;
  bool is_long(std::int64_t length) const {
    return length * itemsize(dtype_) >= kShortestLineBytes;
  }

  /// From now on an operand that is not dense is copied as a whole, so any row is one line.
  void take_whole_rows() { takes_whole_rows_ = true; }

  /// For columns within reach.
  Expression of(const FusedOperand& x, const Run& columns);
  Expression of(const FusedStep& step, const Run& columns);
  /// `symbol` and `absorbing` are as in a `BlockKernel`.
  Expression combined(Expression a, char symbol, std::uint8_t absorbing, Expression b,
                      std::int64_t length);
  /// Adds one op to `sum`.
  void add_term(Expression& sum, Expression term, std::int64_t length);

  void emit(LineWork work);

 private:
  Line stored(Expression expression, std::int64_t length);

  Lowering& to_;
  DType dtype_;
  bool takes_whole_rows_ = false;
};

/// How results meet what is in their place.
enum class Storing { kPlain, kAddedToZero, kAdded };

/// Puts the results of an arithmetic step in the columns from `out` on.
void lower_arithmetic(const FusedStep& step, Lowering& to, const Line& out, Storing storing);

/// Whether its rows are a few long lines, with no copy.
bool has_long_lines(const FusedStep& step, Lowering& to);

/// Whether `lower_arithmetic` is faster than the step's own kernel on copies of its operands.
bool suits_lines(const FusedStep& step, Lowering& to);

}  // namespace twingrad::detail::cpu
