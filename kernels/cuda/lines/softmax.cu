// softmax and its relatives, forward and backward, along the last dim and over groups of rows.
#include "twingrad/kernels/cuda/lines/states.h"

namespace twingrad::detail::gpu {
namespace {

using math::chain_mul;

// A line's largest element, and the sum of exp(x - shift).
template <class T>
struct Exponentials {
  /// A peak of +inf leaves the terms that the line tends to: 1 there, and 0 elsewhere.
  TG_DEVICE T shift() const { return is_finite(peak) || peak > 0 ? peak : 0; }
  TG_DEVICE T gap(T x) const { return x == shift() ? 0 : x - shift(); }
  TG_DEVICE T term(T x) const { return ::exp(gap(x)); }
  /// For softmax itself, a peak that is not finite makes the whole line NaN.
  TG_DEVICE double divisor() const { return total + (peak - peak); }

  TG_DEVICE double softmax(T x) const { return term(x) / divisor(); }
  TG_DEVICE T log_softmax(T x) const { return x - shift() - static_cast<T>(::log(divisor())); }

  T peak;
  double total;
};

// Given labels, the totals leave out their terms, beside whose 1 the others may be rounded away.
template <class T>
Temporary<Exponentials<T>> exponentials_of(const Lines& lines, const T* x,
                                           const int64_t* labels = nullptr) {
  using Peak = Extreme<T, true>;
  Temporary<Exponentials<T>> memory(lines.count());
  Exponentials<T>* const of = memory.get();
  fold_lines(
      lines, Peak{},
      [=] TG_DEVICE(Spot at) {
        return Peak{x[at.element], 0};
      },
      [=] TG_DEVICE(int64_t line, Peak peak) { of[line].peak = peak.value; });
  // The logsumexp of an empty group is 0, like its other reductions; that of an empty dim is -inf.
  fold_lines(
      lines, Sum<double>{lines.bounds != nullptr ? 1.0 : 0.0},
      [=] TG_DEVICE(Spot at) {
        const bool is_label = labels != nullptr && labels[at.line] == at.row;
        return Sum<double>{is_label ? 0 : of[at.line].term(x[at.element])};
      },
      [=] TG_DEVICE(int64_t line, Sum<double> total) { of[line].total = total.value; });
  return memory;
}

template <bool IsLog>
struct Softmax {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const x = data<T>(in[0]);
    const auto memory = exponentials_of(lines, x);
    const Exponentials<T>* const of = memory.get();
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      return IsLog ? of[at.line].log_softmax(x[at.element]) : of[at.line].softmax(x[at.element]);
    });
  }
};

struct LogSumExp {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const auto memory = exponentials_of(lines, data<T>(in[0]));
    const Exponentials<T>* const of = memory.get();
    T* const y = data<T>(out[0]);
    launch(lines.count(),
           [=] TG_DEVICE(int64_t line) { y[line] = T(of[line].shift() + ::log(of[line].total)); });
  }
};

// (g, x): g softmax(x), or 0 for a line of only -inf.
struct LogSumExpGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    const auto memory = exponentials_of(lines, x);
    const Exponentials<T>* const of = memory.get();
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      const double total = of[at.line].total;
      return total == 0 ? 0 : chain_mul(g[at.line], of[at.line].term(x[at.element]) / total);
    });
  }
};

// (g, y): y (g - sum(g y)), or g - exp(y) sum(g) for log_softmax.
template <bool IsLog>
struct SoftmaxGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = data<T>(in[0]);
    const T* const y = data<T>(in[1]);
    const Temporary<T> memory(lines.count());
    T* const totals = memory.get();
    fold_lines(
        lines, Sum<double>{},
        [=] TG_DEVICE(Spot at) {
          return Sum<double>{IsLog ? g[at.element] : chain_mul(g[at.element], y[at.element])};
        },
        [=] TG_DEVICE(int64_t line, Sum<double> total) { totals[line] = T(total.value); });
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      return IsLog ? g[at.element] - chain_mul(totals[at.line], ::exp(y[at.element]))
                   : chain_mul(g[at.element] - totals[at.line], y[at.element]);
    });
  }
};

// (x, label): -log_softmax(x)[label]. The labels have been checked.
struct CrossEntropy {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const x = data<T>(in[0]);
    const auto* const labels = data<int64_t>(in[1]);
    const auto memory = exponentials_of(lines, x, labels);
    const Exponentials<T>* const of = memory.get();
    T* const loss = data<T>(out[0]);
    launch(lines.count(), [=] TG_DEVICE(int64_t line) {
      const T own = x[line * lines.rows + labels[line]];
      loss[line] = T(::log1p(of[line].term(own) - 1 + of[line].total) - of[line].gap(own));
    });
  }
};

// (g, x, label): g (softmax(x) - one_hot(label)).
struct CrossEntropyGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    const auto* const labels = data<int64_t>(in[2]);
    const auto memory = exponentials_of(lines, x, labels);
    const Exponentials<T>* const of = memory.get();
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      const Exponentials<T>& e = of[at.line];
      const double total = e.term(x[at.line * lines.rows + labels[at.line]]) + e.total;
      return chain_mul(g[at.line],
                       (at.row == labels[at.line] ? -e.total : e.term(x[at.element])) / total);
    });
  }
};

template <class K, int Rows = 0>
void add_dense_and_grouped(KernelTable& table, std::string_view dense, std::string_view grouped) {
  table.add_dense(dense, by_dtype<OnLastDim<K, Rows>, kComputeFloats>);
  table.add_dense(grouped, by_dtype<OnGroups<K>, kComputeFloats>);
}

}  // namespace

void add_softmax_kernels(KernelTable& table) {
  add_dense_and_grouped<Softmax<false>>(table, "softmax", "group_softmax");
  add_dense_and_grouped<SoftmaxGrad<false>>(table, "softmax_grad", "group_softmax_grad");
  add_dense_and_grouped<Softmax<true>>(table, "log_softmax", "group_log_softmax");
  add_dense_and_grouped<SoftmaxGrad<true>>(table, "log_softmax_grad", "group_log_softmax_grad");
  add_dense_and_grouped<LogSumExp>(table, "logsumexp", "group_logsumexp");
  add_dense_and_grouped<LogSumExpGrad, 1>(table, "logsumexp_grad", "group_logsumexp_grad");
  table.add_dense("cross_entropy", by_dtype<OnLastDim<CrossEntropy, 0>, kComputeFloats>);
  table.add_dense("cross_entropy_grad", by_dtype<OnLastDim<CrossEntropyGrad, 1>, kComputeFloats>);
}

}  // namespace twingrad::detail::gpu
