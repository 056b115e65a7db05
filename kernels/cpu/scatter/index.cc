// Kernels that read or write at positions given by a tensor.
#include <algorithm>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/in_range.h"
#include "twingrad/kernels/cpu/scatter/indexed_rows.h"

namespace twingrad::detail::cpu {
namespace {

// Copies indices to int64, if they all lie in [0, attrs.size). Later kernels so read a private
// copy, which they can trust.
void checked_index_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  copy(in[0], out[0]);
  const auto* const first = out[0].data<std::int64_t>();
  const auto* const last = first + out[0].numel();
  const std::int64_t limit = attrs.size;
  const auto* const bad = std::find_if(
      first, last, [limit](std::int64_t index) { return index < 0 || index >= limit; });
  if (bad == last) return;
  fail(ErrorCode::kIndex, "index",
       out[0].rank() > 0 ? text(unravel(bad - first, out[0].shape())) : "", " is ", *bad,
       ", but the indexed dim has size ", limit, "; indices must lie in [0, ", limit, ")");
}

// The kernels below index along `attrs.dim`. An index has one entry for each position along it
// (`index_select`), or one for each element (`gather`).
class Positions {
 public:
  Positions(const Array& index, bool per_element, const Axis& indexed, std::int64_t size)
      : index_(index.data<std::int64_t>()),
        per_element_(per_element),
        axis_(indexed),
        size_(size) {}

  /// Positions `begin` to `end - 1` of an index that has one entry for each.
  IndexedRows rows(std::int64_t begin, std::int64_t end, std::int64_t result_elements = 0) const {
    return {index_ + begin, end - begin, size_, axis_.inner, axis_.length - end, result_elements};
  }

  /// Calls `f(at, target, count)` for runs of `count` elements, at `at` in the array that the index
  /// runs along and at `target` in the one that it points into. It covers positions `begin`
  /// to `end - 1` of one outer slab.
  template <class F>
  void for_each_run(std::int64_t outer, std::int64_t begin, std::int64_t end, const F& f) const {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t at = (outer * axis_.length + i) * axis_.inner;
      if (!per_element_) {
        f(at, (outer * size_ + index_[i]) * axis_.inner, axis_.inner);
        continue;
      }
      for (std::int64_t k = 0; k < axis_.inner; ++k) {
        f(at + k, (outer * size_ + index_[at + k]) * axis_.inner + k, 1);
      }
    }
  }

 private:
  const std::int64_t* index_;
  bool per_element_;
  Axis axis_;
  std::int64_t size_;
};

// Spares a single element the call to memmove.
template <class T>
void copy_run(const T* from, std::int64_t count, T* to) {
  if (count == 1) {
    *to = *from;
  } else {
    std::copy_n(from, count, to);
  }
}

template <bool PerElement>
void take_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (out[0].numel() == 0) return;
  const Array x = dense(in[0]);
  const Axis axis(out[0].shape(), attrs.dim);
  const Positions positions(in[1], PerElement, axis, x.shape()[attrs.dim]);
  visit_dtype<kAnyType>(x.dtype(), [&]<class T>() {
    const auto take = [&](std::int64_t outer, std::int64_t begin, std::int64_t end) {
      if constexpr (!PerElement && std::is_floating_point_v<T>) {
        indexed_row_loops<T>(axis.inner)
            .take(positions.rows(begin, end, out[0].numel()),
                  x.data<T>() + outer * x.shape()[attrs.dim] * axis.inner,
                  out[0].data<T>() + (outer * axis.length + begin) * axis.inner);
      } else {
        positions.for_each_run(
            outer, begin, end,
            [from = x.data<T>(), to = out[0].data<T>()](auto at, auto target, auto n) {
              copy_run(from + target, n, to + at);
            });
      }
    };
    parallel_for(
        axis.outer * axis.length, axis.inner + 4, [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t outer = begin / axis.length; outer * axis.length < end; ++outer) {
            const std::int64_t first = outer * axis.length;
            take(outer, std::max(begin, first) - first, std::min(end - first, axis.length));
          }
        });
  });
}

// Adds in the order of the index, and in double precision, so that a crowded target does not drift.
template <bool PerElement>
void put_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const DType wide = widest_type(out[0].dtype());
  const Array totals = wide == out[0].dtype() ? out[0] : Array::empty(out[0].shape(), wide);
  clear(totals);
  const Axis axis(in[0].shape(), attrs.dim);
  const Positions positions(in[1], PerElement, axis, out[0].shape()[attrs.dim]);
  visit_dtype<kComputeNumbers>(in[0].dtype(), [&]<class T>() {
    [[maybe_unused]] const auto add_run = [from = in[0].data<T>(), to = totals.data<Wide<T>>()](
                                              auto at, auto target, auto n) {
      for (std::int64_t k = 0; k < n; ++k) to[target + k] += from[at + k];
    };
    parallel_for(axis.outer, axis.length * axis.inner, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t outer = begin; outer < end; ++outer) {
        if constexpr (!PerElement && std::is_floating_point_v<T>) {
          indexed_row_loops<T>(axis.inner)
              .add(positions.rows(0, axis.length),
                   in[0].data<T>() + outer * axis.length * axis.inner,
                   totals.data<double>() + outer * totals.shape()[attrs.dim] * axis.inner);
        } else {
          positions.for_each_run(outer, 0, axis.length, add_run);
        }
      }
    });
  });
  if (wide != out[0].dtype()) copy(totals, out[0]);
}

// The positions are distinct, so threads never meet and nothing is added.
void put_rows_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Axis axis(in[0].shape(), 0);
  if (axis.length != out[0].shape()[0]) clear(out[0]);
  const Array x = dense(in[0]);
  const Positions positions(in[1], false, axis, out[0].shape()[0]);
  visit_dtype<kAnyType>(x.dtype(), [&]<class T>() {
    parallel_for(axis.length, axis.inner + 4, [&](std::int64_t begin, std::int64_t end) {
      positions.for_each_run(
          0, begin, end, [from = x.data<T>(), to = out[0].data<T>()](auto at, auto target, auto n) {
            copy_run(from + at, n, to + target);
          });
    });
  });
}

}  // namespace

void add_index_kernels(KernelTable& table) {
  table.add("checked_index", checked_index_kernel);
  table.add("index_select", take_kernel<false>);
  table.add("take_rows", take_kernel<false>);
  table.add("put_rows", put_rows_kernel);
  table.add("gather", take_kernel<true>);
  table.add_dense("index_select_adjoint", in_range<put_kernel<false>>);
  table.add_dense("gather_adjoint", in_range<put_kernel<true>>);
}

}  // namespace twingrad::detail::cpu
