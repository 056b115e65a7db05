// softmax and its relatives over groups of rows, forward and backward.
#include <limits>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/scatter/group_tasks.h"
#include "twingrad/kernels/cpu/simd/row_target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/scatter/group_softmax_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/normalize/flat_softmax-inl.h"
#include "twingrad/kernels/cpu/scatter/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

// The sum of exp(x - shift). NaN reaches the total.
template <class T, bool Limit = false>
struct GroupExponentials {
  static constexpr bool kPacksRows = true;
  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();

  struct State {
    Pack<T> peak;
    Pack<T> total;
  };

  GroupExponentials(Arrays in, Arrays out)
      : x(in[in.size() - 4].template data<T>()), y(out[0].data<T>()) {}

  static Pack<T> divisor(const State& s) { return divisor_for(s.peak, s.total); }

  template <class Rows>
  State summarize(const Rows& rows) const {
    return summarize(rows, [](Pack<T> /*term*/) HWY_ATTR {});
  }

  template <class Rows, class OnTerm>
  State summarize(const Rows& rows, const OnTerm& on_term) const {
    Pack<T> peak = -kUnbounded;
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) {
      const Pack<T> value = rows.fetch(x, i, -kUnbounded);
      peak = where(value > peak, value, peak);
    }
    peak = Rows::peak_of(peak);
    const Pack<T> shift = shift_for<Limit>(peak);
    Pack<T> total;
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) {
      const Pack<T> term =
          rows.inside(exp(rows.inside(shifted<Limit>(rows.load(x, i), shift), i)), i);
      on_term(term);
      total = total + term;
    }
    return {peak, Rows::total_of(total)};
  }

  static State merge(const State& a, const State& b) {
    const Pack<T> peak = where(b.peak > a.peak, b.peak, a.peak);
    const Pack<T> shift = shift_for<Limit>(peak);
    return {peak, a.total * exp(shifted<Limit>(a.peak, shift)) +
                      b.total * exp(shifted<Limit>(b.peak, shift))};
  }

  template <class Rows>
  void write_softmax(const Rows& rows, Pack<T> peak, Pack<T> factor) const {
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) {
      rows.prefetch(y, i);
      const Pack<T> term = exp(shifted<Limit>(rows.load(x, i), peak));
      rows.store(Limit ? chain_mul(factor, term) : term * factor, y, i);
    }
  }

  const T* x;
  T* y;
};

template <class T>
struct GroupSoftmax : GroupExponentials<T> {
  using Base = GroupExponentials<T>;
  using Flat = FlatSoftmax;
  GroupSoftmax(Arrays in, Arrays out) : Base(in, out) {}

  template <class Rows>
  void emit(const Rows& rows, const typename Base::State& s) const {
    this->write_softmax(rows, s.peak, 1 / Base::divisor(s));
  }

  // The exponentials are kept, and so taken only once.
  template <class Rows>
  void run_whole(const Rows& rows) const {
    constexpr int64_t kLanes = Pack<T>::kLanes;
    HWY_ALIGN T terms[kRowsPerPiece * kLanes];
    T* next = terms;
    const Pack<T> factor = 1 / Base::divisor(this->summarize(rows, [&](Pack<T> term) HWY_ATTR {
                             term.store(next);
                             next += kLanes;
                           }));
    next = terms;
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep, next += kLanes) {
      rows.prefetch(this->y, i);
      rows.store(Pack<T>::load(next) * factor, this->y, i);
    }
  }
};

template <class T>
struct GroupLogSoftmax : GroupExponentials<T> {
  using Base = GroupExponentials<T>;
  using Flat = FlatLogSoftmax;
  GroupLogSoftmax(Arrays in, Arrays out) : Base(in, out) {}

  template <class Rows>
  void emit(const Rows& rows, const typename Base::State& s) const {
    if (rows.begin == rows.end) return;
    const Pack<T> log_total = log(Base::divisor(s));
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) {
      rows.prefetch(this->y, i);
      rows.store(rows.load(this->x, i) - s.peak - log_total, this->y, i);
    }
  }
};

template <class T>
struct GroupLogSumExp : GroupExponentials<T> {
  using Base = GroupExponentials<T>;
  using Flat = FlatLogSumExp;
  GroupLogSumExp(Arrays in, Arrays out) : Base(in, out) {}

  void finish(const GroupRows& rows, const typename Base::State& s) const {
    const Pack<T> result = rows.begin < rows.end ? shift_for(s.peak) + log(s.total) : Pack<T>();
    result.store(this->y + rows.slot, rows.count);
  }
};

// (g, x): g softmax(x), or 0 for a group of only -inf.
template <class T>
struct GroupLogSumExpGrad : GroupExponentials<T, true> {
  using Base = GroupExponentials<T, true>;
  using Flat = FlatLogSumExpGrad;
  GroupLogSumExpGrad(Arrays in, Arrays out) : Base(in, out), g(in[0].data<T>()) {}

  template <class Rows>
  void emit(const Rows& rows, const typename Base::State& s) const {
    const auto is_empty = s.total == Pack<T>();
    const Pack<T> factor = chain_div(rows.of_group(g), s.total);
    this->write_softmax(rows, where(is_empty, 0, s.peak), where(is_empty, 0, factor));
  }

  const T* g;
};

// (g, y): y (g - sum(g y)), or g - exp(y) sum(g) for log_softmax.
template <class T, bool IsLog>
struct GroupNormalizedGrad {
  using State = Pack<T>;
  using Flat = FlatNormalizedGrad<IsLog>;
  static constexpr bool kWidens = true;
  static constexpr bool kPacksRows = true;

  GroupNormalizedGrad(Arrays in, Arrays out)
      : g(in[0].data<T>()), y(in[1].data<T>()), dx(out[0].data<T>()) {}

  static State merge(State a, State b) { return a + b; }
  template <class Rows>
  auto summarize(const Rows& rows) const {
    decltype(rows.load(y, 0)) total;
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) {
      const auto output = rows.fetch(y, i);
      total = total + normalized_term<IsLog>(rows.fetch(g, i), output);
    }
    return Rows::total_of(total);
  }

  template <class Rows, class Value>
  void emit(const Rows& rows, Value total) const {
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) {
      rows.prefetch(dx, i);
      rows.store(normalized_grad<IsLog>(rows.load(g, i), rows.load(y, i), total), dx, i);
    }
  }

  template <class Rows>
  void run_wide(const Rows& rows) const {
    emit(rows, summarize(rows));
  }

  const T* g;
  const T* y;
  T* dx;
};

template <class T>
using GroupSoftmaxGrad = GroupNormalizedGrad<T, false>;
template <class T>
using GroupLogSoftmaxGrad = GroupNormalizedGrad<T, true>;

void add_group_softmax(KernelTable& table) {
  table.add_dense("group_softmax", group_kernel<GroupSoftmax, kComputeFloats>);
  table.add_dense("group_softmax_grad", group_kernel<GroupSoftmaxGrad, kComputeFloats>);
  table.add_dense("group_log_softmax", group_kernel<GroupLogSoftmax, kComputeFloats>);
  table.add_dense("group_log_softmax_grad", group_kernel<GroupLogSoftmaxGrad, kComputeFloats>);
  table.add_dense("group_logsumexp", group_kernel<GroupLogSumExp, kComputeFloats>);
  table.add_dense("group_logsumexp_grad", group_kernel<GroupLogSumExpGrad, kComputeFloats>);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_group_softmax);

void add_group_softmax_kernels(KernelTable& table) {
  add_by_row_width(table, HWY_DYNAMIC_DISPATCH(add_group_softmax),
                   HWY_CHOOSE_AVX2(add_group_softmax));
}

}  // namespace twingrad::detail::cpu
#endif
