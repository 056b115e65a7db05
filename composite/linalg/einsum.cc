#include "twingrad/composite/linalg/einsum.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// One character for each dim: a letter or, for the dims under "...", kMaxRank for the last and less
// for those before. So sorting puts them first, in their order.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Keep>
Labels those(Labels labels, const Keep& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

int64_t letter_count(const std::string& subscripts) {
  return std::count_if(subscripts.begin(), subscripts.end(), absl::ascii_isalpha);
}

Labels expand(const std::string& subscripts, int64_t hidden) {
  const std::size_t dots = subscripts.find("...");
  Labels labels = subscripts;
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (letter_count(labels) != std::ssize(labels)) {
    fail(ErrorCode::kInvalidArgument, "\"", subscripts, "\" may hold only letters and one \"...\"");
  }
  for (int64_t i = 0; dots != std::string::npos && i < hidden; ++i) {
    labels.insert(dots, 1, static_cast<char>(kMaxRank - i));
  }
  return labels;
}

std::string label_text(char label) {
  return label <= kMaxRank ? "a dim under \"...\"" : text("subscript ", std::string(1, label));
}

struct Term {
  Tensor tensor;
  Labels labels;

  int64_t dim_of(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Dims dims_of(const Labels& some) const {
    Dims dims;
    for (const char label : some) dims.push_back(dim_of(label));
    return dims;
  }

  void take_diagonals() {
    for (std::size_t d = 0; d < labels.size();) {
      const char label = labels[d];
      const std::size_t twin = labels.find(label, d + 1);
      if (twin == Labels::npos) {
        ++d;
        continue;
      }
      const DiagonalOptions dims{0, static_cast<int64_t>(d), static_cast<int64_t>(twin)};
      if (tensor.size(dims.dim1) != tensor.size(dims.dim2)) {
        fail(ErrorCode::kShape, "the repeated ", label_text(label), " has two sizes in ",
             tensor.shape());
      }
      tensor = diagonal(tensor, dims);
      labels.erase(twin, 1).erase(d, 1).push_back(label);
    }
  }

  void sum_all_but(const Labels& needed) {
    const Labels summed = those(labels, [&](char label) { return !has(needed, label); });
    if (summed.empty()) return;
    tensor = cast(sum(tensor, dims_of(summed)), tensor.dtype());
    labels = those(labels, [&](char label) { return has(needed, label); });
  }

  /// With one dim for each group of labels, but none for an empty first one.
  Tensor grouped(const Labels& first, const Labels& second, const Labels& third) const {
    Shape shape;
    for (const Labels& group : {first, second, third}) {
      shape.push_back(1);
      for (const char label : group) shape.back() *= tensor.size(dim_of(label));
    }
    if (first.empty()) shape.erase(0);
    return reshape(permute(tensor, dims_of(first + second + third)), shape);
  }
};

using Sizes = std::map<char, int64_t>;

Shape shape_of(const Labels& labels, const Sizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

// The order of the labels of a result decides how it lies in memory. It should be near that of the
// output, and end in a dim that fills SIMD packs.
struct Layout {
  int64_t extent_of(const Labels& labels) const { return checked_numel(shape_of(labels, sizes)); }

  bool is_long(const Labels& labels) const { return extent_of(labels) >= 8; }

  // Labels that the output lacks come right after its first one.
  double place_of(const Labels& labels) const {
    const std::size_t first = output.find_first_of(labels);
    return first == Labels::npos ? 0.5 : static_cast<double>(first);
  }

  bool suits_as_columns(const Labels& columns, const Labels& rows, bool is_batched) const {
    if (is_batched && is_long(columns) != is_long(rows)) return is_long(columns);
    return rows.empty() || columns.empty() || place_of(columns) >= place_of(rows);
  }

  // The labels of `a` keep their order.
  Labels merged(Labels a, const Labels& b) const {
    for (const char label : those(b, [&](char l) { return !has(a, l); })) {
      const auto at = std::find_if(a.begin(), a.end(),
                                   [&](char l) { return place_of({l}) > place_of({label}); });
      a.insert(at, label);
    }
    return a;
  }

  const Sizes& sizes;
  const Labels& output;
};

Term broadcast_product(const Term& a, const Term& b, const Layout& layout) {
  const Labels labels = a.tensor.numel() >= b.tensor.numel() ? layout.merged(a.labels, b.labels)
                                                             : layout.merged(b.labels, a.labels);
  const auto aligned = [&](const Term& term) {
    Shape shape;
    for (const char l : labels) shape.push_back(has(term.labels, l) ? layout.sizes.at(l) : 1);
    const Labels own = those(labels, [&](char l) { return has(term.labels, l); });
    return reshape(permute(term.tensor, term.dims_of(own)), shape);
  };
  return {aligned(a) * aligned(b), labels};
}

// A small matrix on the parts of x in [edges, parts, channels], which needs no transposed copy of
// x.
std::optional<Term> mixed_parts(const Term& small, const Term& x, const Labels& inner,
                                const Layout& layout) {
  constexpr int64_t kMostCoefficients = 512;
  const std::size_t first = x.labels.find_first_of(inner);
  const Labels before = x.labels.substr(0, first);
  const Labels parts = x.labels.substr(first, inner.size());
  const Labels after = x.labels.substr(first + inner.size());
  if (before.empty() || after.find_first_of(inner) != Labels::npos ||
      small.tensor.numel() > kMostCoefficients)
    return {};
  const Labels rows = those(small.labels, [&](char l) { return !has(inner, l); });
  const Tensor product = matmul(small.grouped({}, rows, parts), x.grouped(before, parts, after));
  const Labels labels = before + rows + after;
  return Term{reshape(product, shape_of(labels, layout.sizes)), labels};
}

// One product, after which only the `needed` labels remain.
Term contract(Term a, Term b, const Labels& needed, const Layout& layout) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const Labels batch = those(a.labels, [&](char l) { return has(b.labels, l) && has(needed, l); });
  const Labels inner = those(a.labels, [&](char l) { return !has(needed, l); });
  Labels rows = those(a.labels, [&](char l) { return !has(b.labels, l); });
  Labels columns = those(b.labels, [&](char l) { return !has(a.labels, l); });
  const Labels& larger = a.tensor.numel() >= b.tensor.numel() ? a.labels : b.labels;
  const bool has_channels =
      !larger.empty() && !has(inner, larger.back()) && layout.is_long({larger.back()});
  if (inner.empty() || (rows.empty() && columns.empty()) ||
      ((rows.empty() || columns.empty()) && has_channels && has(batch, larger.back()))) {
    Term product = broadcast_product(a, b, layout);
    product.sum_all_but(needed);
    return product;
  }
  if (batch.empty() && has_channels) {
    if (auto product = &larger == &a.labels ? mixed_parts(b, a, inner, layout)
                                            : mixed_parts(a, b, inner, layout))
      return *product;
  }
  if (!layout.suits_as_columns(columns, rows, !batch.empty())) {
    std::swap(a, b);
    std::swap(rows, columns);
  }
  const Tensor product = matmul(a.grouped(batch, rows, inner), b.grouped(batch, inner, columns));
  const Labels labels = batch + rows + columns;
  return {reshape(product, shape_of(labels, layout.sizes)), labels};
}

// The labels that must remain when terms i and j have been contracted.
Labels needed_beyond(const std::vector<Term>& terms, std::size_t i, std::size_t j, Labels output) {
  for (std::size_t k = 0; k < terms.size(); ++k) {
    if (k != i && k != j) output += terms[k].labels;
  }
  return output;
}

// The two terms whose contraction is cheapest, in products and in elements of its result; the first
// such pair, if several tie.
std::pair<std::size_t, std::size_t> cheapest_pair(const std::vector<Term>& terms,
                                                  const Labels& output, const Sizes& sizes) {
  std::pair<std::size_t, std::size_t> best{0, 1};
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t j = 1; terms.size() > 2 && j < terms.size(); ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      const Labels needed = needed_beyond(terms, i, j, output);
      double products = 1;
      double elements = 1;
      for (const auto& [label, size] : sizes) {
        const int holders = has(terms[i].labels, label) + has(terms[j].labels, label);
        const bool stays = holders > 0 && has(needed, label);
        if (stays) elements *= static_cast<double>(size);
        if (stays || holders == 2) products *= static_cast<double>(size);
      }
      if (products + elements >= least) continue;
      least = products + elements;
      best = {i, j};
    }
  }
  return best;
}

// Also drops each dim of size 1 that broadcasts, since another operand has its label.
Sizes agree_on_sizes(std::vector<Term>& terms) {
  Sizes sizes;
  for (const Term& term : terms) {
    for (const char label : term.labels) {
      const int64_t size = term.tensor.size(term.dim_of(label));
      int64_t& known = sizes.try_emplace(label, size).first->second;
      if (known != size && known != 1 && size != 1) {
        fail(ErrorCode::kShape, label_text(label), " has the sizes ", known, " and ", size);
      }
      if (known == 1) known = size;
    }
  }
  for (Term& term : terms) {
    term.sum_all_but(those(term.labels, [&](char label) {
      return term.tensor.size(term.dim_of(label)) == sizes[label];
    }));
  }
  return sizes;
}

Labels output_labels(const std::vector<std::string>& sides, const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all += term.labels;
  std::sort(all.begin(), all.end());
  const int64_t hidden = !all.empty() && all[0] <= kMaxRank ? kMaxRank + 1 - all[0] : 0;
  if (sides.size() == 1) {
    return expand("...", hidden) +
           those(all, [&](char l) { return l > kMaxRank && all.find(l) == all.rfind(l); });
  }
  Labels output = expand(sides[1], hidden);
  for (const char label : output) {
    if (has(all, label) && output.find(label) == output.rfind(label)) continue;
    fail(ErrorCode::kInvalidArgument, "the output's ", label_text(label),
         " must occur in an operand, and only once in the output");
  }
  return output;
}

}  // namespace

Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands) {
  const CallScope scope("einsum");
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(equation, {{" ", ""}}), absl::MaxSplits("->", 1));
  const std::vector<std::string> subscripts = absl::StrSplit(sides[0], ',');
  if (subscripts.size() != operands.size()) {
    fail(ErrorCode::kInvalidArgument, "\"", equation, "\" names ", subscripts.size(),
         " operands, got ", operands.size());
  }
  DType dtype = kBool;
  for (const Tensor& x : operands) dtype = promote_types(dtype, x.dtype());
  require_dtype(dtype, kNumbers);

  std::vector<Term> terms;
  for (const Tensor& x : operands) {
    const std::string& own = subscripts[terms.size()];
    terms.push_back({cast(x, compute_type(dtype)), expand(own, x.dim() - letter_count(own))});
    if (std::ssize(terms.back().labels) != x.dim()) {
      fail(ErrorCode::kShape, "\"", own, "\" does not fit an operand of shape ", x.shape());
    }
  }
  const Labels output = output_labels(sides, terms);
  for (Term& term : terms) term.take_diagonals();
  const Sizes sizes = agree_on_sizes(terms);

  while (terms.size() > 1) {
    const auto [i, j] = cheapest_pair(terms, output, sizes);
    terms[i] = contract(terms[i], terms[j], needed_beyond(terms, i, j, output), {sizes, output});
    terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(j));
  }
  Term& result = terms[0];
  result.sum_all_but(output);
  return cast(contiguous(permute(result.tensor, result.dims_of(output))), dtype);
}

Ops detail::einsum_ops() {
  return {
      {.name = "einsum", .function = {"equation, operands", bind<einsum>()}, .dtypes = kNumbers}};
}

}  // namespace twingrad
