// c = a b for sparse matrices, and its adjoint for a, on patterns that are already known. Each goes
// row by row (Gustavson's method), with a hash table in place of a row as long as the dense one.
#include "twingrad/core/containers/integer_map.h"
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/sparse/matrix.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;
using Range = RowFinder::Range;

// A row of c by column, as sums or as values that were given.
template <class T>
using Row = IntegerMap<Wide<T>>;

struct Finders {
  explicit Finders(const ProductPatterns& patterns)
      : a(patterns.a), b(patterns.b), c(patterns.c), entries(patterns.a.nnz()) {}

  /// Calls `f(entries of a, entries of c, row)` for each row of a, with `row` empty.
  template <class T, class F>
  void for_each_row(const F& f) const {
    constexpr int64_t kWorkPerEntry = 256;
    parallel_for(entries, kWorkPerEntry, [&](int64_t first, int64_t last) {
      Row<T> row;
      for (int64_t start = a.next_start(first); start < last; start = a.next_start(start + 1)) {
        const Range in_c = c[a.row_of(start)];
        row.reset(in_c.end - in_c.begin);
        f(Range{start, a.next_start(start + 1)}, in_c, row);
      }
    });
  }

  RowFinder a;
  RowFinder b;
  RowFinder c;
  int64_t entries;
};

template <class T>
void multiply(const Finders& in, const T* a, const T* b, T* c) {
  in.for_each_row<T>([&](Range in_a, Range in_c, Row<T>& sums) {
    for (int64_t i = in_a.begin; i < in_a.end; ++i) {
      const Range in_b = in.b[in.a.column_of(i)];
      for (int64_t j = in_b.begin; j < in_b.end; ++j) sums[in.b.column_of(j)] += a[i] * b[j];
    }
    for (int64_t k = in_c.begin; k < in_c.end; ++k) c[k] = static_cast<T>(sums[in.c.column_of(k)]);
  });
}

template <class T>
void multiply_back(const Finders& in, const T* c, const T* b, T* a) {
  in.for_each_row<T>([&](Range in_a, Range in_c, Row<T>& given) {
    for (int64_t k = in_c.begin; k < in_c.end; ++k) given[in.c.column_of(k)] = c[k];
    for (int64_t i = in_a.begin; i < in_a.end; ++i) {
      const Range in_b = in.b[in.a.column_of(i)];
      Wide<T> total{};
      for (int64_t j = in_b.begin; j < in_b.end; ++j) {
        total += given[in.b.column_of(j)] * Wide<T>(b[j]);
      }
      a[i] = static_cast<T>(total);
    }
  });
}

// (a, b) to c, or (c, b) to a.
template <bool Adjoint>
void product_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Finders finders(attrs.payload.as<ProductPatterns>());
  visit_dtype<kComputeNumbers>(in[0].dtype(), [&]<class T>() {
    (Adjoint ? multiply_back<T> : multiply<T>)(finders, in[0].data<T>(), in[1].data<T>(),
                                               out[0].data<T>());
  });
}

}  // namespace

void add_sparse_product_kernels(KernelTable& table) {
  table.add_dense("sparse_product", product_kernel<false>);
  table.add_dense("sparse_product_adjoint", product_kernel<true>);
}

}  // namespace twingrad::detail::cpu
