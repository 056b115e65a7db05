#include <algorithm>
#include <complex>
#include <limits>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "twingrad/core/io/mtx.h"
#include "twingrad/core/io/text_lines.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/coordinates.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

struct Header {
  bool is_array = false;
  DType dtype = kFloat64;
  /// On an entry's line: 0 for a pattern, and 2 for a complex number.
  std::size_t value_words = 1;
  Symmetry symmetry = Symmetry::kGeneral;
  Shape shape;
  int64_t entries = 0;
  int64_t size_line = 0;
};

std::string lower_case(std::string_view word) { return absl::AsciiStrToLower(std::string(word)); }

// The position of a word of the banner among those that may stand there.
template <class Names>
std::size_t choose(const TextLines& lines, std::size_t word, const char* what, const Names& names) {
  const std::string given = lower_case(lines.words()[word]);
  const auto found = std::find(std::begin(names), std::end(names), given);
  if (found != std::end(names)) return found - std::begin(names);
  std::string known;
  for (const std::string_view name : names) known += text(known.empty() ? "" : ", ", name);
  lines.refuse("the ", what, " must be one of ", known, "; got ", excerpt(lines.words()[word]));
}

Header read_banner(TextLines& lines) {
  const auto starts_banner = [&] {
    const std::string first = lower_case(lines.words()[0]);
    return first == "%%matrixmarket" || first == "%matrixmarket";
  };
  bool found = lines.next();
  while (found && !starts_banner() && lines.words()[0].starts_with('%')) found = lines.next();
  if (!found || !starts_banner() || lines.words().size() < 5) {
    lines.refuse("expected a banner such as \"%%MatrixMarket matrix coordinate real general\"",
                 found ? text(", got ", excerpt(lines.words()[0]), " and ",
                              lines.words().size() - 1, " more words")
                       : "");
  }
  // SciPy writes the last of the fields for NumPy's unsigned types.
  constexpr std::string_view kFields[] = {"real",    "double",  "complex",
                                          "pattern", "integer", "unsigned-integer"};
  choose(lines, 1, "object", std::array{"matrix"});
  Header header;
  header.is_array = choose(lines, 2, "format", std::array{"coordinate", "array"}) == 1;
  const std::string_view field = kFields[choose(lines, 3, "field", kFields)];
  header.symmetry = static_cast<Symmetry>(choose(lines, 4, "symmetry", kSymmetryNames));
  if (field.ends_with("integer")) header.dtype = kInt64;
  if (field == "complex") header.dtype = kComplex128;
  header.value_words = field == "pattern" ? 0 : is_complex(header.dtype) ? 2 : 1;
  if (header.is_array && field == "pattern") lines.refuse("an array file cannot be a pattern");
  return header;
}

// An array file lists each column from this row down.
int64_t first_listed_row(Symmetry symmetry, int64_t column) {
  if (symmetry == Symmetry::kGeneral) return 0;
  return symmetry == Symmetry::kSkewSymmetric ? column + 1 : column;
}

void read_sizes(TextLines& lines, Header& header) {
  if (!lines.next("%") || lines.words().size() != (header.is_array ? 2 : 3)) {
    lines.refuse("expected the numbers of ",
                 header.is_array ? "rows and columns" : "rows, columns and entries");
  }
  header.size_line = lines.line_number();
  const int64_t rows = lines.integer(0, "the number of rows");
  const int64_t columns = lines.integer(1, "the number of columns");
  header.shape = {rows, columns};
  header.entries = header.is_array ? 0 : lines.integer(2, "the number of entries");
  if (std::min({rows, columns, header.entries}) < 0) lines.refuse("a size is negative");
  if (header.symmetry != Symmetry::kGeneral && rows != columns) {
    lines.refuse("a ", kSymmetryNames[static_cast<int>(header.symmetry)],
                 " matrix must be square, got ", header.shape);
  }
  if (!header.is_array) return;
  if (std::max(static_cast<double>(rows), 1.0) * std::max(static_cast<double>(columns), 1.0) >
      static_cast<double>(kMaxElements)) {
    lines.refuse("an array of shape ", header.shape, " is too large");
  }
  const int64_t longest = rows - first_listed_row(header.symmetry, 0);
  header.entries =
      header.symmetry == Symmetry::kGeneral ? rows * columns : longest * (longest + 1) / 2;
}

template <class T>
T value_at(const TextLines& lines, const Header& header, std::size_t word) {
  if constexpr (kIsComplex<T>) {
    return T{lines.real(word, "the real part"), lines.real(word + 1, "the imaginary part")};
  } else if constexpr (std::is_integral_v<T>) {
    const int64_t value = lines.integer(word, "the value");
    if (value == std::numeric_limits<T>::min() && header.symmetry == Symmetry::kSkewSymmetric) {
      lines.refuse("the negative of ", value, " does not fit int64");
    }
    return value;
  } else {
    return header.value_words == 0 ? 1 : lines.real(word, "the value");
  }
}

// Calls `read` on the line of each entry. Nothing is sized by the header until the lines bear it
// out.
template <class Read>
void for_each_entry(TextLines& lines, const Header& header, const Read& read) {
  const std::size_t words = header.value_words + (header.is_array ? 0 : 2);
  for (int64_t done = 0; done < header.entries; ++done) {
    if (!lines.next("%")) {
      lines.refuse("too few entries: the file ends after ", done, ", but line ", header.size_line,
                   " declares ", header.entries);
    }
    if (lines.words().size() != words) {
      lines.refuse("an entry of this file has ", words, words == 1 ? " number" : " numbers",
                   ", got ", lines.words().size());
    }
    read();
  }
  if (lines.next("%")) {
    lines.refuse("too many entries: line ", header.size_line, " declares ", header.entries);
  }
}

// Each entry off the diagonal is followed by the mirror image that the reader has made. If the file
// lists that too, nothing tells whether the two are one number or the terms of a sum.
void require_no_mirrors(const TextLines& lines, const std::vector<int64_t>& rows,
                        const std::vector<int64_t>& columns) {
  std::set<std::pair<int64_t, int64_t>> listed;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == columns[i]) continue;
    if (listed.contains({columns[i], rows[i]})) {
      lines.refuse(
          "the banner says that one triangle is left out, but both (", rows[i] + 1, ", ",
          columns[i] + 1,
          ") and its mirror image are listed; if the file has the whole matrix, call it general");
    }
    listed.emplace(rows[i], columns[i]);
    ++i;
  }
}

template <class T>
MtxContent read_coordinates(TextLines& lines, const Header& header) {
  const auto coordinate = [&](std::size_t dim, const char* what) {
    const int64_t at = lines.integer(dim, what);
    if (at >= 1 && at <= header.shape[dim]) return at - 1;
    lines.refuse(what, " is ", at, ", but must lie in [1, ", header.shape[dim], "]");
  };
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  std::vector<T> values;
  int sides = 0;
  const auto add = [&](int64_t row, int64_t column, T value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  };
  for_each_entry(lines, header, [&] {
    const int64_t row = coordinate(0, "the row");
    const int64_t column = coordinate(1, "the column");
    const T value = value_at<T>(lines, header, 2);
    add(row, column, value);
    if (header.symmetry != Symmetry::kGeneral && row != column) {
      sides |= row > column ? 1 : 2;
      add(column, row, mirrored(value, header.symmetry));
    }
  });
  if (sides == 3) require_no_mirrors(lines, rows, columns);
  MtxContent content{header.shape, index_array({2, std::ssize(rows)}),
                     Array::empty({std::ssize(rows)}, header.dtype)};
  std::copy(columns.begin(), columns.end(),
            std::copy(rows.begin(), rows.end(), indices_in(content.indices)));
  std::copy(values.begin(), values.end(), content.values.data<T>());
  return content;
}

template <class T>
MtxContent read_array(TextLines& lines, const Header& header) {
  std::vector<T> listed;
  for_each_entry(lines, header, [&] { listed.push_back(value_at<T>(lines, header, 0)); });
  const Array matrix = Array::empty(header.shape, header.dtype);
  T* const at = matrix.data<T>();
  std::fill_n(at, matrix.numel(), T{});
  const int64_t width = header.shape[1];
  auto next = listed.begin();
  for (int64_t column = 0; next != listed.end(); ++column) {
    for (int64_t row = first_listed_row(header.symmetry, column); row < header.shape[0]; ++row) {
      if (header.symmetry != Symmetry::kGeneral) {
        at[column * width + row] = mirrored(*next, header.symmetry);
      }
      at[row * width + column] = *next++;
    }
  }
  return {header.shape, {}, matrix};
}

}  // namespace

MtxContent read_mtx(const InputFile& file) {
  if (file.size() == 0) fail_in(file.path(), "it is empty");
  TextLines lines(file);
  Header header = read_banner(lines);
  read_sizes(lines, header);
  MtxContent content;
  visit_dtype<kMtxTypes>(header.dtype, [&]<class T>() {
    content = header.is_array ? read_array<T>(lines, header) : read_coordinates<T>(lines, header);
  });
  return content;
}

}  // namespace twingrad::detail
