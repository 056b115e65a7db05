// Sums within a row, and so the small matrix products of a batch. Where the terms lie in long
// lines, an expression adds them as it computes them: either a line of results from a line for each
// term, or one result from the line of its terms.
#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/fused/expressions.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/folds.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// More would drift in one accumulator.
constexpr int64_t kMostTermsInARow = 2 * kTermsPerAccumulator;
// Beyond that, it pays to start the matrix kernel for each row.
constexpr int64_t kMostProductsInShortLines = 128;

// Whether it multiplies by elements of a matrix that all rows share.
bool has_coefficient(const LineOp& op) {
  return op.kind == LineOp::kMulAdd && op.x.step == 0 && op.x.row_stride == 0 && !op.x.is_listed;
}

// The same sum with one op for terms whose lines move by even steps, as in a matrix product. Zeros
// that absorb matter only where the sum would be NaN, so one that `is_checked` does without them.
Expression quickened(const Expression& sum, std::size_t first_term, bool is_checked) {
  Expression merged;
  for (std::size_t i = 0; i < sum.size(); ++i) {
    LineOp op = sum[i];
    if (is_checked) op.absorbing = 0;
    const bool is_term = first_term == 1 || i >= first_term;
    if (is_term && op.absorbing == 0 && op.y.base != kNoRegister) op.kind = LineOp::kMulAdd;
    if (op.kind == LineOp::kAddZero && merged[0].kind == LineOp::kMulAdd) continue;
    if (op.kind == LineOp::kMulAdd && !merged.empty() && merged.back().kind == op.kind) {
      LineOp& last = merged.back();
      if (last.terms == 1)
        std::tie(last.x_per_term, last.y_per_term) =
            std::pair(op.x.offset - last.x.offset, op.y.offset - last.y.offset);
      const auto goes_on = [&](Line line, int64_t step, const Line& next) {
        line.offset += last.terms * step;
        return line == next;
      };
      if (goes_on(last.x, last.x_per_term, op.x) && goes_on(last.y, last.y_per_term, op.y)) {
        ++last.terms;
        continue;
      }
    }
    merged.push_back(op);
  }
  return merged;
}

template <class T>
struct LineSum {
  void operator()(const Rows& rows) const {
    const Scratch<LineOp> kept(has_coefficients ? kMostLineOps : 0);
    const bool is_finite =
        kernel({has_coefficients ? without_zeros(rows, kept.data()) : quick, rows.registers,
                rows.count, work.length, work.out, work.repeats, is_along, guards_range});
    for (int64_t k = 0; k < work.repeats && (divisor != 1 || !is_finite); ++k) {
      T* const y = rows.at<T>(work.out.base) + work.out.offset + k * work.out.per_repeat;
      for (int64_t r = 0; divisor != 1 && r < rows.count; ++r) {
        for (int64_t c = 0; c < results(); ++c)
          y[r * work.out.row_stride + c] /= static_cast<T>(divisor);
      }
      if (!is_finite) sum_shrunk(rows, k, y);
    }
  }

  int64_t results() const { return is_along ? 1 : work.length; }

  // Leaves out the terms whose coefficient is 0 in this run, as most Clebsch-Gordan coefficients
  // are.
  std::span<const LineOp> without_zeros(const Rows& rows, LineOp* kept) const {
    LineOp* end = kept;
    for (const LineOp& op : quick) {
      if (!has_coefficient(op)) *end++ = op;
      bool goes_on = false;
      for (int64_t t = 0; has_coefficient(op) && t < op.terms; ++t) {
        const int64_t at = op.x.offset + t * op.x_per_term;
        const bool counts = rows.at<T>(op.x.base)[at] != 0;
        if (counts && !goes_on) {
          LineOp& run = *end++ = op;
          std::tie(run.terms, run.x.offset, run.y.offset) =
              std::tuple(0, at, op.y.offset + t * op.y_per_term);
        }
        if (counts) ++end[-1].terms;
        goes_on = counts;
      }
    }
    return {kept, end};
  }

  // Takes again the sums of one repeat that are not finite, as `divide_sums` does.
  [[gnu::cold]] void sum_shrunk(const Rows& rows, int64_t repeat, T* y) const {
    constexpr double kShrink = 0x1p-64;
    const int64_t count = rows.count * work.length;
    const Scratch<T> terms(count);
    Expression ops = work.ops;
    std::vector<std::byte*> bases{reinterpret_cast<std::byte*>(terms.data())};
    for (LineOp& op : ops) {
      for (Line* const line : {&op.x, &op.y}) {
        bases.push_back(rows.at(line->base));
        line->base = line->base < 0 ? -1 : static_cast<std::int32_t>(bases.size() - 1);
        line->offset += repeat * line->per_repeat;
      }
    }
    std::vector<double> sums(rows.count * results());
    for (std::size_t begin = 0, end = first_term; end <= ops.size(); begin = end++) {
      kernel({{ops.data() + begin, end - begin},
              bases.data(),
              rows.count,
              work.length,
              {0, 1, 0, work.length}});
      for (int64_t i = 0; i < count; ++i)
        sums[is_along ? i / work.length : i] += kShrink * terms.data()[i];
    }
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      T& result = y[i / results() * work.out.row_stride + i % results()];
      if (!std::isfinite(result))
        result = static_cast<T>(sums[i] / static_cast<double>(divisor) / kShrink);
    }
  }

  LineWork work;
  std::size_t first_term;  // How many ops it takes. Each later one adds a term.
  bool is_along;
  bool guards_range;
  int64_t divisor;
  LineKernel kernel;
  bool has_coefficients;
  Expression quick = quickened(work.ops, first_term, guards_range);
};

class FoldLowering {
 public:
  FoldLowering(const FusedStep& step, Lowering& to)
      : step_(step),
        to_(to),
        expressions_(to, step.dtype),
        columns_(to.array(step.outputs[0]).width),
        terms_(step.inputs[0].width / columns_) {}

  void lower() {
    if (terms_ == 1 && step_.fold == Fold::kSum && step_.divisor == 1) {
      return lower_arithmetic(
          step_, to_, {to_.home_of(step_.outputs[0]), 1, 0, columns_},
          !step_.multiplies_matrices() ? Storing::kAddedToZero : Storing::kPlain);
    }
    const Expressions::Reach across = expressions_.reach(step_, {0, terms_, columns_});
    const Expressions::Reach along = expressions_.reach(step_, {0, 1, terms_});
    const auto is_full = [&](const Expressions::Reach& line) {
      return !line.is_strided && line.length * itemsize(step_.dtype) >= 2 * kShortestLineBytes;
    };
    if (step_.multiplies_matrices() && step_.m * terms_ * step_.n > kMostProductsInShortLines &&
        !(is_full(across) && terms_ <= kMostTermsInARow) && !is_full(along) &&
        lower_matrix_by_matrix(step_, to_))
      return;
    const FusedOperand& x = step_.inputs[0];
    const bool is_at_hand = step_.inputs.size() == 1 && to_.is_dense(x) &&
                            to_.deferred(x.array) == nullptr && !to_.is_listed(x.array);
    const bool may = step_.fold == Fold::kSum && !is_at_hand;
    const bool may_go_across =
        may && expressions_.is_long(across.length) && terms_ <= kMostTermsInARow;
    const bool may_go_along = may && expressions_.is_long(terms_) && are_terms_in_lines();
    if (!may_go_across && !may_go_along) return lower_dense_fold(step_, dense_terms(), to_);
    is_along_ = may_go_along && (!may_go_across || (across.is_strided && is_full(along)));
    is_along_ ? go_along() : go_across();
    emit_waiting();
  }

 private:
  bool are_terms_in_lines() const {
    for (int64_t c = 0; c < columns_; ++c) {
      if (expressions_.reach(step_, {c * terms_, 1, terms_}).length < terms_) return false;
    }
    return true;
  }

  void go_across() {
    for (int64_t column = 0, length = 0; column < columns_; column += length) {
      length = columns_ - column;
      const auto term = [&](int64_t t) { return Run{column * terms_ + t, terms_, length}; };
      for (int64_t t = 0; t < terms_; ++t) length = expressions_.reach(step_, term(t)).length;
      Expression sum = expressions_.of(step_, term(0));
      const std::size_t first_term = sum.size();
      for (int64_t t = 1; t < terms_; ++t)
        expressions_.add_term(sum, expressions_.of(step_, term(t)), length);
      add(std::move(sum), first_term, length, column);
    }
  }

  void go_along() {
    for (int64_t column = 0; column < columns_; ++column) {
      const Expression terms = expressions_.of(step_, {column * terms_, 1, terms_});
      add(terms, terms.size(), terms_, column);
    }
  }

  RegisterId dense_terms() {
    const FusedOperand& x = step_.inputs[0];
    if (step_.inputs.size() == 1) return to_.tile_of(x, step_.dtype);
    const RegisterId products = to_.new_tile(x.width, step_.dtype);
    lower_arithmetic(step_, to_, {products, 1, 0, x.width}, Storing::kPlain);
    return products;
  }

  void add(Expression ops, std::size_t first_term, int64_t length, int64_t column) {
    // An eager sum starts from 0, and so gives no -0.
    if (!is_along_ && !step_.multiplies_matrices()) ops.push_back({LineOp::kAddZero});

    LineWork work{std::move(ops), length, {to_.home_of(step_.outputs[0]), 1, column, columns_}};
    has_coefficients_ =
        step_.multiplies_matrices() && to_.array(step_.outputs[0]).rows > 1 &&
        std::ranges::any_of(quickened(work.ops, first_term, false), has_coefficient);
    if (waiting_ && !has_coefficients_ && waiting_->absorb(work)) return;
    emit_waiting();
    waiting_ = std::move(work);
    first_term_ = first_term;
  }

  void emit_waiting() {
    if (!waiting_) return;
    Instruction instruction = waiting_->instruction();
    visit_dtype<kComputeFloats>(step_.dtype, [&]<class T>() {
      instruction.run = LineSum<T>{*waiting_,        first_term_,
                                   is_along_,        !step_.multiplies_matrices(),
                                   step_.divisor,    line_kernel(step_.dtype, waiting_->length),
                                   has_coefficients_};
    });
    to_.program.has_costly_calls = true;
    to_.emit(std::move(instruction), waiting_->work_per_row());
  }

  const FusedStep& step_;
  Lowering& to_;
  Expressions expressions_;
  int64_t columns_;
  int64_t terms_;
  bool is_along_ = false;
  bool has_coefficients_ = false;
  // The lines that have yet to become an instruction.
  std::optional<LineWork> waiting_;
  std::size_t first_term_ = 0;
};

}  // namespace

void lower_fold(const FusedStep& step, Lowering& to) { FoldLowering(step, to).lower(); }

}  // namespace twingrad::detail::cpu
