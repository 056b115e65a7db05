#include <algorithm>
#include <cmath>
#include <complex>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "twingrad/core/io/mtx.h"
#include "twingrad/core/sparse/pattern.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

template <class T>
bool is_same_number(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return is_same_number(a.real(), b.real()) && is_same_number(a.imag(), b.imag());
  } else {
    return a == b || (std::isnan(a) && std::isnan(b));
  }
}

template <class T>
class Writer {
 public:
  Writer(const MtxMatrix& matrix, Symmetry symmetry)
      : pattern_(matrix.pattern.defined() ? &Pattern::of(matrix.pattern) : nullptr),
        values_(matrix.values.defined() ? matrix.values.data<T>() : nullptr),
        shape_(pattern_ != nullptr ? pattern_->shape() : matrix.values.shape()),
        symmetry_(symmetry),
        symmetry_name_(kSymmetryNames.at(static_cast<int>(symmetry))) {}

  void write(AtomicFile& file, std::string_view comment) const {
    if (symmetry_ != Symmetry::kGeneral) require_symmetry();
    std::string lines = header(comment);
    for_each_entry([&](int64_t row, int64_t column, int64_t at) {
      if (!is_listed(row, column)) return;
      if (pattern_ != nullptr)
        lines += text(row + 1, " ", column + 1, values_ != nullptr ? " " : "");
      if (values_ != nullptr) lines += words_for(values_[at]);
      lines += '\n';
      if (lines.size() > kBytesPerWrite) file.write(std::exchange(lines, {}));
    });
    file.write(lines);
  }

 private:
  static constexpr std::size_t kBytesPerWrite = 1 << 20;

  static std::string words_for(T value) {
    if constexpr (kIsComplex<T>) {
      return text(value.real(), " ", value.imag());
    } else {
      return text(value);
    }
  }

  // Calls `f(row, column, position of the value)`. The format lists an array column by column.
  template <class F>
  void for_each_entry(const F& f) const {
    if (pattern_ == nullptr) {
      for (int64_t column = 0; column < shape_[1] && shape_[0] > 0; ++column) {
        for (int64_t row = 0; row < shape_[0]; ++row) f(row, column, row * shape_[1] + column);
      }
      return;
    }
    const Coordinates at = pattern_->coordinates();
    for (int64_t i = 0; i < at.count(); ++i) f(at.along(0)[i], at.along(1)[i], i);
  }

  // The format has no diagonal for a skew-symmetric matrix, which is zero there.
  bool is_listed(int64_t row, int64_t column) const {
    if (symmetry_ == Symmetry::kGeneral || row > column) return true;
    return row == column && symmetry_ != Symmetry::kSkewSymmetric;
  }

  // The position of the value at [row, column], or -1 if there is none.
  int64_t find(int64_t row, int64_t column) const {
    if (pattern_ == nullptr) return row * shape_[1] + column;
    const int64_t* const rows = indices_in(pattern_->array());
    const int64_t* const columns = rows + pattern_->count();
    const auto [first, last] = std::equal_range(rows, columns, row);
    const auto [at, end] =
        std::equal_range(columns + (first - rows), columns + (last - rows), column);
    return at == end ? -1 : at - columns;
  }

  void require_symmetry() const {
    if (shape_[0] != shape_[1]) {
      fail(ErrorCode::kShape, "a ", symmetry_name_, " matrix must be square, got ", shape_);
    }
    if (values_ == nullptr && symmetry_ != Symmetry::kSymmetric) {
      fail(ErrorCode::kInvalidArgument, "a pattern cannot be ", symmetry_name_);
    }
    if (symmetry_ == Symmetry::kHermitian && !kIsComplex<T>) {
      fail(ErrorCode::kDType, "only a complex matrix can be hermitian; a real one is symmetric");
    }
    for_each_entry([&](int64_t row, int64_t column, int64_t at) {
      const int64_t across = find(column, row);
      if (across >= 0 && (values_ == nullptr ||
                          is_same_number(values_[across], mirrored(values_[at], symmetry_)))) {
        return;
      }
      fail(ErrorCode::kInvalidArgument, "the matrix is not ", symmetry_name_, ": its entry at ",
           Shape{row, column}, " has no match at ", Shape{column, row});
    });
  }

  std::string header(std::string_view comment) const {
    const char* const field = values_ == nullptr      ? "pattern"
                              : kIsComplex<T>         ? "complex"
                              : std::is_integral_v<T> ? "integer"
                                                      : "real";
    std::string lines =
        text("%%MatrixMarket matrix ", pattern_ != nullptr ? "coordinate " : "array ", field, " ",
             symmetry_name_, "\n");
    for (const auto line :
         absl::StrSplit(std::string(comment), absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
      lines += text("% ", std::string(line), "\n");
    }
    lines += text(shape_[0], " ", shape_[1]);
    if (pattern_ == nullptr) return lines + "\n";
    int64_t listed = 0;
    for_each_entry(
        [&](int64_t row, int64_t column, int64_t /*at*/) { listed += is_listed(row, column); });
    return lines + text(" ", listed, "\n");
  }

  const Pattern* pattern_;
  const T* values_;
  Shape shape_;
  Symmetry symmetry_;
  std::string_view symmetry_name_;
};

}  // namespace

void write_mtx(AtomicFile& file, const MtxMatrix& matrix, Symmetry symmetry,
               std::string_view comment) {
  visit_dtype<kMtxTypes>(matrix.values.defined() ? matrix.values.dtype() : kFloat64,
                         [&]<class T>() { Writer<T>(matrix, symmetry).write(file, comment); });
}

}  // namespace twingrad::detail
