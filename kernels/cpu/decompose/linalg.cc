// The kernels of `solve` and the determinants, on batches and always in the widest dtype.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "twingrad/kernels/cpu/decompose/cofactors.h"
#include "twingrad/kernels/cpu/decompose/tiny.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/kept_factors.h"

namespace twingrad::detail::cpu {
namespace {

Array widest_copy(const Array& array) { return copy_of(array, widest_type(array.dtype())); }

// The matrices of a batch, factorized, with the values that they came from.
template <class M>
struct Systems {
  const LinearSystem<M>& operator[](std::int64_t i) const { return *each[i]; }
  void add(const M& a) {
    each.push_back(std::make_shared<LinearSystem<M>>(LinearSystem<M>::of(a)));
  }

  Array values;
  std::vector<std::shared_ptr<const LinearSystem<M>>> each{};
};

// The values are compared because an op may run again on other inputs, as in a compiled function.
template <class M, class Fill>
std::shared_ptr<const Systems<M>> kept_or_made(const KeptFactors& kept, const Array& given,
                                               const Fill& fill) {
  Systems<M> made{widest_copy(given)};
  const std::size_t bytes = given.numel() * sizeof(typename M::Scalar);
  const std::lock_guard lock(kept.mutex);
  auto known = std::static_pointer_cast<const Systems<M>>(kept.factors);
  if (known && known->values.shape() == given.shape() &&
      (bytes == 0 || std::memcmp(made.values.bytes(), known->values.bytes(), bytes) == 0))
    return known;
  fill(made);
  kept.factors = known = std::make_shared<Systems<M>>(std::move(made));
  return known;
}

// A matrix that is broadcast is factorized once.
template <class T>
auto dense_systems(const Array& matrices, const Attrs& attrs) {
  const auto fill = [&](Systems<Dense<T>>& systems) {
    const auto a = [&](std::int64_t i) { return matrix_at<T>(systems.values, i); };
    for (std::int64_t i = 0; i < matrix_count(matrices); ++i) {
      if (i > 0 && a(i) == a(i - 1)) {
        systems.each.push_back(systems.each.back());
      } else {
        systems.add(a(i));
      }
    }
  };
  return kept_or_made<Dense<T>>(attrs.payload.as<KeptFactors>(), matrices, fill);
}

// Calls `tiny(i, matrix)` where the formulas suit a matrix, and otherwise, or if that returns
// false, `general(i, system)`. A tiny matrix is not worth keeping.
template <class T, class F, class G>
void for_each_system(const Array& matrices, const Attrs& attrs, const F& tiny, const G& general) {
  const std::int64_t count = matrix_count(matrices);
  if (matrices.shape().back() > Tiny<T>::kMostRows) {
    const auto systems = dense_systems<T>(matrices, attrs);
    for (std::int64_t i = 0; i < count; ++i) general(i, (*systems)[i]);
    return;
  }
  const Array wide = widest_copy(matrices);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::optional<Tiny<T>> a = Tiny<T>::of(matrix_at<T>(wide, i));
    if (!a || !tiny(i, *a)) general(i, LinearSystem<Dense<T>>::of(matrix_at<T>(wide, i)));
  }
}

// The batch lies along the diagonal of one large matrix.
template <class T>
auto sparse_systems(const SparseSystem& system, const Array& values) {
  const std::int64_t size = system.matrix.pattern.shape().back();
  const auto fill = [&](Systems<Sparse<T>>& systems) {
    const std::int64_t* const rows = indices_in(system.matrix.rows());
    const std::int64_t* const columns = indices_in(system.matrix.columns());
    const T* const stored = systems.values.template data<T>();
    for (std::int64_t first = 0, i = 0; first < system.matrix.row_count(); first += size) {
      std::vector<Eigen::Triplet<T, std::int64_t>> entries;
      for (; i < values.numel() && rows[i] < first + size; ++i)
        entries.emplace_back(rows[i] - first, columns[i] - first, stored[i]);
      Sparse<T> a(size);
      a.setFromTriplets(entries.begin(), entries.end());
      systems.add(a);
    }
  };
  return kept_or_made<Sparse<T>>(system, values, fill);
}

// The right-hand sides, which become the solutions: a block of rows for each matrix of a batch.
template <class T>
struct Unknowns {
  RowMajorView<T> rows(std::int64_t i) const {
    const std::int64_t columns = values.shape().back();
    return {values.data<T>() + i * matrices.back() * columns, matrices.back(), columns};
  }

  template <class M>
  void operator()(std::int64_t i, const LinearSystem<M>& a) const {
    if (a.is_singular()) a.refuse(matrix_name(i, matrices));
    if (values.numel() > 0) rows(i) = a.solve(rows(i), adjoint);
  }

  Array values;
  Shape matrices;
  bool adjoint;
};

// Finite differences leave a factor nearly triangular; the wrong triangle, or leftovers, do not.
template <class T>
void require_triangular(const Array& factors, bool is_upper) {
  constexpr double kLargestStray = 0.02;
  for (std::int64_t i = 0; i < matrix_count(factors); ++i) {
    const auto a = matrix_at<T>(factors, i);
    const double most = kLargestStray * a.cwiseAbs().maxCoeff();
    for (Eigen::Index k = 1; k < a.rows(); ++k) {
      const double stray = is_upper ? a.row(k).head(k).cwiseAbs().maxCoeff()
                                    : a.row(k - 1).tail(a.rows() - k).cwiseAbs().maxCoeff();
      if (!(stray > most)) continue;
      fail(ErrorCode::kInvalidArgument, matrix_name(i, factors.shape()), " is not ",
           is_upper ? "upper" : "lower", " triangular; both triangles are read");
    }
  }
}

// (a, b), where `reverse` means the conjugate transpose of a.
void solve_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (in[0].numel() == 0) return;
  visit_dtype<kWidest>(widest_type(in[0].dtype()), [&]<class T>() {
    if (const auto is_upper = attrs.payload.as<KeptFactors>().is_upper)
      require_triangular<T>(widest_copy(in[0]), *is_upper);
    const Unknowns<T> x{widest_copy(in[1]), in[0].shape(), attrs.reverse};
    const auto tiny = [&](std::int64_t i, const Tiny<T>& a) {
      a.solve(x.rows(i), x.adjoint);
      return true;
    };
    for_each_system<T>(in[0], attrs, tiny, x);
    copy(x.values, out[0]);
  });
}

// (values, b)
void sparse_solve_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (in[1].shape()[0] == 0) return;
  const auto& system = attrs.payload.as<SparseSystem>();
  visit_dtype<kWidest>(widest_type(in[0].dtype()), [&]<class T>() {
    const auto systems = sparse_systems<T>(system, in[0]);
    const Unknowns<T> x{widest_copy(in[1]), system.matrix.pattern.shape(), attrs.reverse};
    for (std::int64_t i = 0; i < std::ssize(systems->each); ++i) x(i, (*systems)[i]);
    copy(x.values, out[0]);
  });
}

// Sets each element of `out` to a function of its matrix's determinant.
template <class F>
void map_determinants(const Array& matrices, const Attrs& attrs, const Array& out, const F& f) {
  visit_dtype<kWidest>(widest_type(matrices.dtype()), [&]<class T>() {
    using Result = decltype(f(Scaled<T>()));
    const Array wide = Array::empty(out.shape(), dtype_of<Result>());
    Result* const y = wide.data<Result>();
    const auto tiny = [&](std::int64_t i, const Tiny<T>& a) {
      y[i] = f(Scaled<T>(a.determinant()));
      return true;
    };
    const auto general = [&](std::int64_t i, const LinearSystem<Dense<T>>& a) {
      y[i] = f(a.lu ? a.lu->determinant() * Scaled<T>(1, -a.scaling.total())
                    : Scaled<T>(std::isnan(a.condition) ? a.condition : 0));
    };
    if (matrices.numel() == 0) {
      std::fill_n(y, out.numel(), f(Scaled<T>(1)));
    } else {
      for_each_system<T>(matrices, attrs, tiny, general);
    }
    copy(wide, out);
  });
}

void det_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  map_determinants(in[0], attrs, out[0], []<class T>(Scaled<T> d) { return static_cast<T>(d); });
}

void slogdet_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  map_determinants(in[0], attrs, out[0], []<class T>(Scaled<T> d) -> T {
    const double size = std::abs(d.fraction());
    if (std::isinf(size) && !kIsComplex<T>) return std::copysign(1.0, std::real(d.fraction()));
    return size > 0 ? d.fraction() / size : size;
  });
  map_determinants(in[0], attrs, out[1], []<class T>(Scaled<T> d) {
    const double whole = std::abs(static_cast<T>(d));
    if (std::isnormal(whole)) return std::log(whole);
    return std::log(std::abs(d.fraction())) + static_cast<double>(d.exponent()) * std::numbers::ln2;
  });
}

// (a, directions...)
void cofactors_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  std::vector<Array> directions;
  for (std::size_t k = 1; k < in.size(); ++k) directions.push_back(widest_copy(in[k]));
  const Array result = Array::empty(out[0].shape(), widest_type(out[0].dtype()));
  visit_dtype<kWidest>(result.dtype(), [&]<class T>() {
    const std::int64_t n = result.shape().back();
    const auto tiny = [&](std::int64_t i, const Tiny<T>& a) {
      const auto found = a.cofactors(directions, i);
      if (found) matrix_at<T>(result, i) = found->topLeftCorner(n, n);
      return found.has_value();
    };
    for_each_system<T>(in[0], attrs, tiny, [&](std::int64_t i, const LinearSystem<Dense<T>>& a) {
      std::vector<Dense<T>> own;
      own.reserve(directions.size());
      for (const Array& v : directions) own.emplace_back(matrix_at<T>(v, i));
      matrix_at<T>(result, i) = cofactors_of(a, std::move(own));
    });
  });
  copy(result, out[0]);
}

}  // namespace

void add_linalg_kernels(KernelTable& table) {
  table.add("solve", solve_kernel);
  table.add("sparse_solve", sparse_solve_kernel);
  table.add("det", det_kernel);
  table.add("slogdet", slogdet_kernel);
  table.add("cofactors", cofactors_kernel);
}

}  // namespace twingrad::detail::cpu
