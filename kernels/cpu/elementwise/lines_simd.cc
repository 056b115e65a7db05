#include <utility>

#include "twingrad/kernels/cpu/elementwise/lines.h"
#include "twingrad/kernels/cpu/simd/row_target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/elementwise/lines_simd.cc"
#include <hwy/foreach_target.h>
#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

// An op with its addresses at hand. Counts are in bytes.
struct BoundOp {
  struct Operand {
    template <int Height>
    HWY_INLINE void find_rows(int64_t row, int64_t offset, const std::byte* (&rows)[Height]) const {
      offset += start;
      if (row_stride == kListed) {
        for (int r = 0; r < Height; ++r)
          rows[r] = reinterpret_cast<const std::byte* const*>(base)[row + r] + offset;
      } else {
        for (int r = 0; r < Height; ++r)
          rows[r] = r == 0 ? base + (row * row_stride + offset) : rows[r - 1] + row_stride;
      }
    }

    static constexpr int64_t kListed = 1;  // No stride is an odd number of bytes.

    const std::byte* base;
    int64_t start;
    int64_t row_stride;
    int64_t term_stride;
    int64_t repeat_stride;
  };

  /// Tells apart all that needs code of its own, so that an op costs one jump.
  static constexpr int code_of(int kind, int absorbing, int step) {
    return (kind * 4 + absorbing) * 2 + step;
  }

  int code;
  int terms;
  Operand x;
  Operand y;
};

// A call, likewise.
template <class T>
struct BoundCall {
  const BoundOp* ops;
  const BoundOp* end;
  int64_t rows;
  int64_t length;
  T* out;
  int64_t out_stride;
  bool sums;
  bool checks;
  bool is_finite = true;
};

template <int Absorbing, class P>
HWY_INLINE P times(P a, P b) {
  if constexpr (Absorbing == 0) return a * b;
  if constexpr (Absorbing == 1) return chain_mul(a, b);
  if constexpr (Absorbing == 2) return chain_mul(b, a);
  if constexpr (Absorbing == 3) return chain_both(a, b);
}

// The running values of `Packs` packs in each of `Height` rows. With `Partial`, the line may end
// within the pack.
template <class T, int Height, int Packs, bool Partial>
class LineBlock {
 public:
  using P = Pack<T>;

  HWY_INLINE LineBlock(int64_t row, int64_t column, int64_t length)
      : row_(row), column_(column), count_(Partial ? length - column : P::kLanes) {}

  HWY_INLINE void evaluate(const BoundOp* op, const BoundOp* end) {
    for (; op != end; ++op)
      apply(*op, std::make_integer_sequence<int, BoundOp::code_of(LineOp::kAddZero, 0, 1) + 1>());
  }

  template <int Code>
  HWY_INLINE void evaluate(const BoundOp& op) {
    update<Code / 8, Code / 2 % 4, Code % 2>(op);
  }

  /// Leaves alone the rows and the lanes that an earlier block has done.
  HWY_INLINE void store(T* out, int64_t stride, int64_t rows_done, int64_t lanes_done) const {
    out += row_ * stride + column_;
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r, out += stride) {
      if (r < rows_done) continue;
#pragma GCC unroll 8
      for (int p = 0; p < Packs; ++p) {
        const bool blends = Packs == 1 && !Partial && lanes_done > 0;
        (blends ? where(is_among(lanes_done), P::load(out), v_[r][p]) : v_[r][p])
            .store(out + p * P::kLanes, count_);
      }
    }
  }

  HWY_INLINE void add_sums(T* out, int64_t stride, int64_t rows_done, int64_t lanes_done) const {
    out += row_ * stride;
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r, out += stride) {
      if (r < rows_done) continue;
      const P sum = sum_of<0, Packs>(v_[r]).first(count_);
      *out = (column_ == 0 ? 0 : *out) +
             (Packs == 1 ? where(is_among(lanes_done), P(), sum) : sum).sum_of_lanes();
    }
  }

  HWY_INLINE bool is_finite() const {
    P sum = sum_of<0, Packs>(v_[0]);
    for (int r = 1; r < Height; ++r) sum = sum + sum_of<0, Packs>(v_[r]);
    return hn::AllTrue(typename P::Tag(),
                       abs(sum.first(count_)) < std::numeric_limits<T>::max() / (1 << 16));
  }

 private:
  static HWY_INLINE auto is_among(int64_t lanes) { return hn::FirstN(typename P::Tag(), lanes); }

  template <int First, int Count>
  static HWY_INLINE P sum_of(const P* values) {
    if constexpr (Count == 1) {
      return values[First];
    } else {
      return sum_of<First, Count / 2>(values) + sum_of<First + Count / 2, Count / 2>(values);
    }
  }

  // Compilers make a jump table of this.
  template <int... Code>
  HWY_INLINE void apply(const BoundOp& op, std::integer_sequence<int, Code...> /*codes*/) {
    const int code = op.code;
    (void)((code == Code && (evaluate<Code>(op), true)) || ...);
  }

  template <int Kind, int Absorbing, int Step>
  HWY_INLINE void update(const BoundOp& op) {
    constexpr bool kHasY =
        Kind == LineOp::kProduct || Kind == LineOp::kAddProduct || Kind == LineOp::kMulAdd;
    if constexpr (Absorbing == 0 || (Kind != LineOp::kMulAdd && (kHasY || Kind == LineOp::kMul))) {
      constexpr int64_t kItem = sizeof(T);
      const std::byte* x[Height] = {};
      const std::byte* y[Height] = {};
      if constexpr (Kind != LineOp::kAddZero) op.x.find_rows(row_, Step * column_ * kItem, x);
      if constexpr (kHasY) op.y.find_rows(row_, column_ * kItem, y);
      constexpr bool kRepeats = Kind == LineOp::kMulAdd;
      for (int left = kRepeats ? op.terms : 1; left > 0; --left) {
#pragma GCC unroll 8
        for (int r = 0; r < Height; ++r) {
          update_row<Kind, Absorbing, Step>(v_[r], x[r], y[r]);
          if constexpr (kRepeats)
            std::tie(x[r], y[r]) = std::pair(x[r] + op.x.term_stride, y[r] + op.y.term_stride);
        }
      }
    }
  }

  template <int Kind, int Absorbing, int Step>
  HWY_INLINE void update_row(P* row, const std::byte* x_bytes, const std::byte* y_bytes) const {
    // The compiler would otherwise work out the address of each pack ahead of the jump.
    asm("" : "+r"(x_bytes));
    asm("" : "+r"(y_bytes));
    const auto* const xs = reinterpret_cast<const T*>(x_bytes);
    const auto* const ys = reinterpret_cast<const T*>(y_bytes);
#pragma GCC unroll 8
    for (int p = 0; p < Packs; ++p) {
      P& v = row[p];
      const P x = Kind == LineOp::kAddZero ? P()
                  : Step == 0              ? P(hn::Set(typename P::Tag(), *xs))
                                           : P::load(xs + p * P::kLanes, count_);
      const T* const y = ys + p * P::kLanes;
      if constexpr (Kind == LineOp::kLoad) v = x;
      if constexpr (Kind == LineOp::kAdd || Kind == LineOp::kAddZero) v = v + x;
      if constexpr (Kind == LineOp::kSub) v = v - x;
      if constexpr (Kind == LineOp::kSubFrom) v = x - v;
      if constexpr (Kind == LineOp::kMul) v = times<Absorbing>(v, x);
      if constexpr (Kind == LineOp::kProduct) v = times<Absorbing>(P::load(y, count_), x);
      if constexpr (Kind == LineOp::kAddProduct) v = v + times<Absorbing>(P::load(y, count_), x);
      if constexpr (Kind == LineOp::kMulAdd) v = mul_add(P::load(y, count_), x, v);
    }
  }

  const int64_t row_;
  const int64_t column_;
  const int64_t count_;
  P v_[Height][Packs];
};

// Does the columns from `begin` on for as long as a block fits, and returns the next one. A last
// block that would reach beyond the rows is moved back, and so is one of a single pack.
// An `OnlyCode` says that there is one op, and which.
template <class T, int Height, int Packs, bool Partial = false, int OnlyCode = -1>
HWY_NOINLINE int64_t run_blocks(BoundCall<T>& call, int64_t begin) {
  constexpr int64_t kWidth = Packs * Pack<T>::kLanes;
  const BoundOp* const ops = call.ops;
  const BoundOp* const ops_end = call.end;
  const BoundOp only = OnlyCode >= 0 ? *ops : BoundOp();
  const int64_t length = call.length;
  const int64_t end = Packs == 1 ? length : length - (length - begin) % kWidth;
  const int64_t stride = call.out_stride;
  const int64_t last_row = call.rows - Height;
  const bool sums = call.sums;
  const bool checks = call.checks;
  T* const out = call.out;
  for (int64_t row = 0; row < last_row + Height; row += Height) {
    const int64_t rows_done = Height == 1 ? 0 : std::max<int64_t>(row - last_row, 0);
    for (int64_t column = begin; column < end; column += kWidth) {
      const int64_t lanes_done =
          Packs > 1 || Partial ? 0 : std::max<int64_t>(column + kWidth - length, 0);
      LineBlock<T, Height, Packs, Partial> block(row - rows_done, column - lanes_done, length);
      if constexpr (OnlyCode >= 0) {
        block.template evaluate<OnlyCode>(only);
      } else {
        block.evaluate(ops, ops_end);
      }
      if (checks && !block.is_finite()) call.is_finite = false;
      sums ? block.add_sums(out, stride, rows_done, lanes_done)
           : block.store(out, stride, rows_done, lanes_done);
    }
  }
  return end;
}

// A lone product is so common that it has loops of its own, with no jump in them.
template <class T, int... Variant>
HWY_INLINE auto loops_for(const BoundCall<T>& call,
                          std::integer_sequence<int, Variant...> /*variants*/) {
  constexpr int kProduct = BoundOp::code_of(LineOp::kProduct, 0, 0);
  constexpr int kMulAdd = BoundOp::code_of(LineOp::kMulAdd, 0, 0);
  static constexpr std::array kProducts{run_blocks<T, 3, 4, false, kProduct + Variant>...};
  const int code = call.end - call.ops == 1 ? call.ops->code : -1;
  if (code >= kProduct && code < kProduct + std::ssize(kProducts))
    return kProducts[code - kProduct];
  if (code == kMulAdd) return run_blocks<T, 3, 4, false, kMulAdd>;
  return code == kMulAdd + 1 ? run_blocks<T, 3, 4, false, kMulAdd + 1> : run_blocks<T, 3, 4>;
}

// Many packs at a time repay the jump, and leave a few registers for the operands.
template <class T>
HWY_INLINE void run_columns(BoundCall<T>& call) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  int64_t column = 0;
  const auto has_room = [&](int height, int packs) {
    return call.rows >= height && call.length - column >= packs * kLanes;
  };
  if (has_room(3, 4)) column = loops_for(call, std::make_integer_sequence<int, 8>())(call, column);
  if (has_room(1, 8)) column = run_blocks<T, 1, 8>(call, column);
  if (has_room(4, 2)) column = run_blocks<T, 4, 2>(call, column);
  if (column == call.length) return;
  (call.rows >= 4 && call.length >= kLanes ? run_blocks<T, 4, 1>
                                           : run_blocks<T, 1, 1, true>)(call, column);
}

template <class T>
bool run_lines(const LineCall& call) {
  // Rows and repeats trade places if that makes the calls fewer, or keeps short lines together.
  const bool are_short = call.repeats >= 12 && call.length < 2 * Pack<T>::kLanes;
  const bool trades = (call.repeats > call.rows || are_short) &&
                      std::none_of(call.ops.begin(), call.ops.end(), [](const LineOp& op) {
                        return op.x.is_listed || op.y.is_listed;
                      });
  const auto bound = [&](const Line& line, int64_t term_stride) {
    constexpr int64_t kItem = sizeof(T);
    if (line.base < 0) return BoundOp::Operand{};
    BoundOp::Operand x{call.bases[line.base], line.offset * kItem,
                       line.is_listed ? BoundOp::Operand::kListed : line.row_stride * kItem,
                       term_stride * kItem, line.per_repeat * kItem};
    if (trades) std::swap(x.row_stride, x.repeat_stride);
    return x;
  };
  BoundOp ops[kMostLineOps];
  BoundOp* end = ops;
  for (const LineOp& op : call.ops)
    *end++ = {BoundOp::code_of(op.kind, op.absorbing, op.x.step), op.terms,
              bound(op.x, op.x_per_term), bound(op.y, op.y_per_term)};
  const Line& out = call.out;
  BoundCall<T> each{ops,
                    end,
                    trades ? call.repeats : call.rows,
                    call.length,
                    reinterpret_cast<T*>(call.bases[out.base]) + out.offset,
                    trades ? out.per_repeat : out.row_stride,
                    call.sums,
                    call.checks};
  for (int64_t left = trades ? call.rows : call.repeats;;
       each.out += trades ? out.row_stride : out.per_repeat) {
    run_columns(each);
    if (--left == 0) return each.is_finite;
    for (BoundOp* op = ops; op != end; ++op) {
      op->x.start += op->x.repeat_stride;
      op->y.start += op->y.repeat_stride;
    }
  }
}

LineKernel best_line_kernel(DType dtype) {
  return dtype == kFloat32 ? run_lines<float> : run_lines<double>;
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(best_line_kernel);

LineKernel line_kernel(DType dtype, std::int64_t length) {
  const auto chosen = [&](LineKernel (*best)(DType), decltype(best) avx2) {
    return avx2 != nullptr && prefers_avx2(length * itemsize(dtype)) ? avx2 : best;
  };
  return chosen(HWY_DYNAMIC_DISPATCH(best_line_kernel), HWY_CHOOSE_AVX2(best_line_kernel))(dtype);
}

}  // namespace twingrad::detail::cpu
#endif
