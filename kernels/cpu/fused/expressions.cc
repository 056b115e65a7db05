#include "twingrad/kernels/cpu/fused/expressions.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/blocks.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// The elements of the array that the columns show, for as long as their steps are even.
Run elements_of(const FusedOperand& x, const Run& columns) {
  Run elements{x.offset, 0, columns.step == 0 ? columns.length : 1};
  int64_t pitch = 1;
  for (int64_t d = rank(x.column_sizes) - 1; d >= 0; pitch *= x.column_sizes[d--]) {
    const int64_t size = x.column_sizes[d];
    const int64_t index = columns.first / pitch % size;
    const int64_t step = columns.step / pitch;
    elements.first += index * x.column_strides[d];
    if (columns.step % pitch != 0 || step == 0 || step >= size) continue;
    elements.step = step * x.column_strides[d];
    elements.length = std::min(columns.length, ceil_div(size - index, step));
  }
  return elements;
}

bool is_leaf(const Expression& e) { return e.size() == 1 && e[0].kind == LineOp::kLoad; }

bool is_plain_product(const Expression& e) {
  return e.size() == 1 && e[0].kind == LineOp::kProduct;
}

// Whether a row is one line without any copy for each tile, also in the deferred steps behind it.
bool has_plain_rows(const FusedStep& step, const Lowering& to) {
  return std::all_of(step.inputs.begin(), step.inputs.end(), [&](const FusedOperand& x) {
    const FusedStep* const maker = to.deferred(x.array);
    return to.is_same_in_each_row(x) || (to.is_dense(x) && !to.is_listed(x.array) &&
                                         (maker == nullptr || has_plain_rows(*maker, to)));
  });
}

}  // namespace

bool LineWork::absorb(const LineWork& next) {
  if (next.length != length || next.ops.size() != ops.size()) return false;
  LineWork longer = *this;
  const auto goes_on = [&](Line& line, Line later) {
    if (repeats == 1) line.per_repeat = later.offset - line.offset;
    later.per_repeat = line.per_repeat;
    later.offset -= repeats * line.per_repeat;
    return later == line;
  };
  const auto rest_of = [](const LineOp& op) {
    return std::tuple(op.kind, op.absorbing, op.terms, op.x_per_term, op.y_per_term);
  };
  for (std::size_t i = 0; i < ops.size(); ++i) {
    LineOp& op = longer.ops[i];
    const LineOp& later = next.ops[i];
    if (rest_of(op) != rest_of(later) || !goes_on(op.x, later.x) || !goes_on(op.y, later.y))
      return false;
  }
  if (!goes_on(longer.out, next.out)) return false;
  ++longer.repeats;
  *this = std::move(longer);
  return true;
}

Instruction LineWork::instruction() const {
  Instruction made{{}, {}, {out.base}};
  for (const LineOp& op : ops) {
    made.reads.push_back(op.x.base);
    made.reads.push_back(op.y.base);
  }
  return made;
}

int64_t LineWork::work_per_row() const {
  int64_t terms = 0;
  for (const LineOp& op : ops) terms += op.terms;
  return repeats * length * (1 + terms / 2);
}

bool is_arithmetic(const FusedStep& step, const FusedGroup& group) {
  if (step.kind > FusedStep::kConvert || (step.dtype != kFloat32 && step.dtype != kFloat64) ||
      step.outputs.size() != 1 || group.arrays[step.outputs[0]].dtype != step.dtype)
    return false;
  return step.kind == FusedStep::kConvert ||
         has_line_op(block_kernel(step.op, step.dtype).operator_symbol, step.dtype);
}

Expressions::Reach Expressions::reach(const FusedOperand& x, const Run& columns) const {
  const Run elements = elements_of(x, columns);
  const FusedStep* const maker = to_.deferred(x.array);
  if (maker != nullptr && maker->dtype == dtype_ && elements.step > 0)
    return reach(*maker, elements);
  return {elements.length, elements.step != 0 && elements.step != 1};
}

Expressions::Reach Expressions::reach(const FusedStep& step, const Run& columns) const {
  Reach least{columns.length};
  for (const FusedOperand& x : step.inputs) {
    const Reach own = reach(x, columns);
    least = {std::min(least.length, own.length), least.is_strided || own.is_strided};
  }
  return least;
}

Expression Expressions::of(const FusedOperand& x, const Run& columns) {
  const Run elements = elements_of(x, columns);
  const FusedStep* const maker = to_.deferred(x.array);
  if (maker != nullptr && maker->dtype == dtype_ &&
      (takes_whole_rows_ ? to_.is_dense(x) : elements.step > 0))
    return of(*maker, takes_whole_rows_ ? columns : elements);
  if (to_.is_same_in_each_row(x) && x.column_strides == Shape{0})
    return {{.x = {to_.tile_of({x.array, x.offset, x.row_sizes, x.row_strides}, dtype_), 0}}};
  const bool is_adjacent = elements.step == 0 || elements.step == 1;
  const std::optional<Line> rows =
      takes_whole_rows_ ? std::nullopt : to_.rows_of(x, dtype_, is_adjacent);
  const Run& run = rows ? elements : columns;
  Line line = rows ? *rows : Line{to_.tile_of(x, dtype_), 1, 0, x.width};
  line.offset += run.first;
  line.step = static_cast<std::int32_t>(run.step != 0);
  return {{.x = run.step == line.step ? line : to_.packed(line, run.step, columns.length, dtype_)}};
}

Expression Expressions::of(const FusedStep& step, const Run& columns) {
  Expression first = of(step.inputs[0], columns);
  if (step.inputs.size() == 1) return first;
  Expression second = of(step.inputs[1], columns);
  if (step.kind == FusedStep::kFold)
    return combined(std::move(first), '*', 0, std::move(second), columns.length);
  const BlockKernel& kernel = block_kernel(step.op, dtype_);
  return combined(std::move(first), kernel.operator_symbol, kernel.absorbing, std::move(second),
                  columns.length);
}

Expression Expressions::combined(Expression a, char symbol, std::uint8_t absorbing, Expression b,
                                 int64_t length) {
  if (symbol == '*' && is_leaf(a) && is_leaf(b) && a[0].x.step + b[0].x.step > 0)
    return {product_of(a[0].x, b[0].x, absorbing)};
  const bool swaps = b.size() > a.size() || (is_leaf(a) && !is_leaf(b));
  if (swaps) std::swap(a, b);
  if (symbol == '+') {
    add_term(a, std::move(b), length);
  } else {
    a.push_back({symbol == '*' ? LineOp::kMul
                 : swaps       ? LineOp::kSubFrom
                               : LineOp::kSub,
                 swaps ? swapped_factors(absorbing) : absorbing, stored(std::move(b), length)});
  }
  return a;
}

void Expressions::add_term(Expression& sum, Expression term, int64_t length) {
  if (is_plain_product(term)) {
    sum.emplace_back(term[0]).kind = LineOp::kAddProduct;
  } else {
    sum.push_back({LineOp::kAdd, 0, stored(std::move(term), length)});
  }
}

Line Expressions::stored(Expression expression, int64_t length) {
  if (is_leaf(expression)) return expression[0].x;
  const Line line{to_.new_tile(length, dtype_), 1, 0, length};
  emit({std::move(expression), length, line});
  return line;
}

// Where the rows lie end to end in all the lines, they are one long line.
void Expressions::emit(LineWork work) {
  const auto is_end_to_end = [&](const Line& x) {
    return x.base == kNoRegister || (!x.is_listed && x.row_stride == x.step * work.length);
  };
  const bool is_flat =
      is_end_to_end(work.out) && std::ranges::all_of(work.ops, [&](const LineOp& op) {
        return is_end_to_end(op.x) && is_end_to_end(op.y);
      });
  if (!is_flat) to_.program.has_costly_calls = true;
  Instruction instruction = work.instruction();
  instruction.works_in_place = is_flat;
  constexpr int64_t kLongLine = 1024;
  const LineKernel kernel = line_kernel(dtype_, is_flat ? kLongLine : work.length);
  const int64_t cost = work.work_per_row();
  instruction.run = [=, w = std::move(work)](const Rows& rows) {
    kernel({w.ops, rows.registers, is_flat ? 1 : rows.count,
            is_flat ? rows.count * w.length : w.length, w.out, w.repeats});
  };
  to_.emit(std::move(instruction), cost);
}

bool has_long_lines(const FusedStep& step, Lowering& to) {
  const Expressions expressions(to, step.dtype);
  const Expressions::Reach first = expressions.reach(step, {0, 1, step.inputs[0].width});
  return expressions.is_long(first.length) && !first.is_strided;
}

bool suits_lines(const FusedStep& step, Lowering& to) {
  const auto is_deferred = [&](const FusedOperand& x) {
    return to.deferred(x.array) != nullptr && to.is_dense(x);
  };
  return std::any_of(step.inputs.begin(), step.inputs.end(), is_deferred) ||
         (!has_plain_rows(step, to) && has_long_lines(step, to));
}

void lower_arithmetic(const FusedStep& step, Lowering& to, const Line& out, Storing storing) {
  Expressions expressions(to, step.dtype);
  const int64_t width = step.inputs[0].width;
  const bool by_rows = has_plain_rows(step, to) || !has_long_lines(step, to);
  if (by_rows) expressions.take_whole_rows();
  std::optional<LineWork> waiting;
  for (Run run{0, 1, width}; run.first < width;
       run = {run.first + run.length, 1, width - run.first - run.length}) {
    if (!by_rows) run.length = expressions.reach(step, run).length;
    const Line place{out.base, 1, out.offset + run.first, out.row_stride};
    Expression expression = expressions.of(step, run);
    if (storing == Storing::kAddedToZero) expression.push_back({LineOp::kAddZero});
    if (storing == Storing::kAdded) expression.push_back({LineOp::kAdd, 0, place});
    LineWork work{std::move(expression), run.length, place};
    if (waiting && waiting->absorb(work)) continue;
    if (waiting) expressions.emit(std::move(*waiting));
    waiting = std::move(work);
  }
  expressions.emit(std::move(*waiting));
}

}  // namespace twingrad::detail::cpu
