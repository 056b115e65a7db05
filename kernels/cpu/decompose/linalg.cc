// The kernels of `solve`, `cholesky` and the determinants, on batches and always in float64.
#include <Eigen/Cholesky>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/decompose/cofactors.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/kept_factors.h"

namespace twingrad::detail::cpu {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

std::string matrix_name(std::int64_t i, Shape matrices) {
  matrices.resize(matrices.size() - 2);
  return matrices.empty() ? "the matrix" : text("matrix ", unravel(i, matrices));
}

// A float64 stand-in for an array whose last `dims` dims are one matrix or one number.
class Batch {
 public:
  static Batch reading(const Array& array) { return {copy_of(array, kFloat64), 2}; }
  static Batch writing(const Array& array, std::int64_t dims) {
    return {Array::empty(array.shape(), kFloat64), dims};
  }

  std::int64_t count() const { return extent(array_.shape(), 0, array_.rank() - dims_); }
  const Array& array() const { return array_; }
  double& number(std::int64_t i) const { return array_.data<double>()[i]; }

  auto matrix(std::int64_t i) const {
    const std::int64_t rows = array_.shape()[array_.rank() - 2];
    const std::int64_t columns = array_.shape().back();
    return Eigen::Map<RowMajor>(array_.data<double>() + i * rows * columns, rows, columns);
  }

 private:
  Batch(Array array, std::int64_t dims) : array_(std::move(array)), dims_(dims) {}

  Array array_;
  std::int64_t dims_;
};

// The matrices of a batch, factorized, with the float64 values that they came from.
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
std::shared_ptr<const Systems<M>> kept_or_made(const KeptFactors& kept, const Array& values,
                                               const Fill& fill) {
  const std::lock_guard lock(kept.mutex);
  auto known = std::static_pointer_cast<const Systems<M>>(kept.factors);
  if (known && known->values.shape() == values.shape() &&
      (values.numel() == 0 ||
       std::memcmp(values.bytes(), known->values.bytes(), values.numel() * sizeof(double)) == 0))
    return known;
  Systems<M> made{values};
  fill(made);
  kept.factors = known = std::make_shared<Systems<M>>(std::move(made));
  return known;
}

// A matrix that is broadcast is factorized once.
auto dense_systems(const Batch& a, const Attrs& attrs) {
  const auto fill = [&](Systems<DenseMatrix>& systems) {
    for (std::int64_t i = 0; i < a.count(); ++i) {
      if (i > 0 && a.matrix(i) == a.matrix(i - 1)) {
        systems.each.push_back(systems.each.back());
      } else {
        systems.add(a.matrix(i));
      }
    }
  };
  return kept_or_made<DenseMatrix>(attrs.payload.as<KeptFactors>(), a.array(), fill);
}

// The batch lies along the diagonal of one large matrix.
auto sparse_systems(const SparseSystem& system, const Array& values) {
  const std::int64_t size = system.matrix.pattern.shape().back();
  const auto fill = [&](Systems<SparseMatrix>& systems) {
    const std::int64_t* const rows = indices_in(system.matrix.rows());
    const std::int64_t* const columns = indices_in(system.matrix.columns());
    for (std::int64_t first = 0, i = 0; first < system.matrix.row_count(); first += size) {
      std::vector<Eigen::Triplet<double, std::int64_t>> entries;
      for (; i < values.numel() && rows[i] < first + size; ++i)
        entries.emplace_back(rows[i] - first, columns[i] - first, values.data<double>()[i]);
      SparseMatrix a(size);
      a.setFromTriplets(entries.begin(), entries.end());
      systems.add(a);
    }
  };
  return kept_or_made<SparseMatrix>(system, values, fill);
}

// `b` is a block of rows for each matrix. `shape` is that of the batch of matrices.
template <class M>
void solve_each(const Systems<M>& systems, const Shape& shape, const Array& b, const Array& x,
                bool transposed) {
  const Array wide = copy_of(b, kFloat64);
  const std::int64_t columns = b.shape().back();
  for (std::int64_t i = 0; i < std::ssize(systems.each); ++i) {
    if (systems[i].is_singular()) systems[i].refuse(matrix_name(i, shape));
    if (columns == 0) continue;
    Eigen::Map<RowMajor> rows(wide.data<double>() + i * shape.back() * columns, shape.back(),
                              columns);
    rows = systems[i].solve(rows, transposed);
  }
  copy(wide, x);
}

void solve_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (in[0].numel() == 0) return;
  solve_each(*dense_systems(Batch::reading(in[0]), attrs), in[0].shape(), in[1], out[0],
             attrs.reverse);
}

// (values, b)
void sparse_solve_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (in[1].shape()[0] == 0) return;
  const auto& system = attrs.payload.as<SparseSystem>();
  solve_each(*sparse_systems(system, copy_of(in[0], kFloat64)), system.matrix.pattern.shape(),
             in[1], out[0], attrs.reverse);
}

void cholesky_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  if (in[0].numel() == 0) return;
  const Batch a = Batch::reading(in[0]);
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const DenseMatrix half = a.matrix(i) / 2;
    // Rounding and finite differences leave a matrix nearly symmetric; one stored triangle does
    // not.
    const Eigen::VectorXd scales = half.diagonal().cwiseAbs().cwiseSqrt();
    if (((half - half.transpose()).array().abs() > 0.02 * (scales * scales.transpose()).array())
            .any()) {
      fail(ErrorCode::kInvalidArgument, matrix_name(i, in[0].shape()),
           " is not symmetric; both triangles are read");
    }
    const Eigen::LLT<DenseMatrix> factors(DenseMatrix(half + half.transpose()));
    if (factors.info() != Eigen::Success) {
      fail(ErrorCode::kSingular, matrix_name(i, in[0].shape()), " is not positive definite");
    }
    a.matrix(i) = DenseMatrix(factors.matrixL());
  }
  copy(a.array(), out[0]);
}

std::vector<Scaled<double>> determinants(const Array& matrices, const Attrs& attrs) {
  const Batch a = Batch::reading(matrices);
  std::vector<Scaled<double>> results(a.count(), Scaled<double>(1));
  if (matrices.numel() == 0) return results;
  const auto systems = dense_systems(a, attrs);
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const LinearSystem<DenseMatrix>& system = (*systems)[i];
    results[i] = system.lu ? system.lu->determinant() * Scaled<double>(1, -system.scaling.total())
                           : Scaled<double>(std::isnan(system.condition) ? system.condition : 0);
  }
  return results;
}

void det_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Batch det = Batch::writing(out[0], 0);
  std::int64_t i = 0;
  for (const Scaled<double>& d : determinants(in[0], attrs))
    det.number(i++) = static_cast<double>(d);
  copy(det.array(), out[0]);
}

void slogdet_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Batch sign = Batch::writing(out[0], 0);
  const Batch log_size = Batch::writing(out[1], 0);
  std::int64_t i = 0;
  for (const Scaled<double>& d : determinants(in[0], attrs)) {
    const double size = std::abs(d.fraction());
    const double whole = std::abs(static_cast<double>(d));
    sign.number(i) = size > 0 ? std::copysign(1.0, d.fraction()) : size;
    log_size.number(i++) =
        std::isnormal(whole)
            ? std::log(whole)
            : std::log(size) + static_cast<double>(d.exponent()) * std::numbers::ln2;
  }
  copy(sign.array(), out[0]);
  copy(log_size.array(), out[1]);
}

// (a, directions...)
void cofactors_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const auto systems = dense_systems(Batch::reading(in[0]), attrs);
  std::vector<Batch> directions;
  for (std::size_t k = 1; k < in.size(); ++k) directions.push_back(Batch::reading(in[k]));
  const Batch result = Batch::writing(out[0], 2);
  for (std::int64_t i = 0; i < result.count(); ++i) {
    std::vector<DenseMatrix> own;
    own.reserve(directions.size());
    for (const Batch& v : directions) own.emplace_back(v.matrix(i));
    result.matrix(i) = cofactors_of((*systems)[i], std::move(own));
  }
  copy(result.array(), out[0]);
}

}  // namespace

void add_linalg_kernels(KernelTable& table) {
  table.add("solve", solve_kernel);
  table.add("sparse_solve", sparse_solve_kernel);
  table.add("cholesky", cholesky_kernel);
  table.add("det", det_kernel);
  table.add("slogdet", slogdet_kernel);
  table.add("cofactors", cofactors_kernel);
}

}  // namespace twingrad::detail::cpu
