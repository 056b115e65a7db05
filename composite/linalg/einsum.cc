#include "twingrad/composite/linalg/einsum.h"

#include <algorithm>
#include <limits>
#include <map>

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

  /// With one dim for each group of labels.
  Tensor grouped(const Labels& first, const Labels& second, const Labels& third) const {
    Shape shape;
    for (const Labels& group : {first, second, third}) {
      shape.push_back(1);
      for (const char label : group) shape.back() *= tensor.size(dim_of(label));
    }
    return reshape(permute(tensor, dims_of(first + second + third)), shape);
  }
};

using Sizes = std::map<char, int64_t>;

// One batched matrix product, after which only the `needed` labels remain.
Term contract(Term a, Term b, const Labels& needed, const Sizes& sizes) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const Labels batch = those(a.labels, [&](char l) { return has(b.labels, l) && has(needed, l); });
  const Labels inner = those(a.labels, [&](char l) { return !has(needed, l); });
  const Labels rows = those(a.labels, [&](char l) { return !has(b.labels, l); });
  const Labels columns = those(b.labels, [&](char l) { return !has(a.labels, l); });
  const Tensor left = a.grouped(batch, rows, inner);
  const Tensor right = b.grouped(batch, inner, columns);
  Tensor product;
  if (inner.empty()) {
    product = left * right;
  } else if (rows.empty() && columns.empty()) {
    product = cast(sum(left * transposed(right), -1), left.dtype());
  } else {
    product = matmul(left, right);
  }
  const Labels labels = batch + rows + columns;
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return {reshape(product, shape), labels};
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
    terms[i] = contract(terms[i], terms[j], needed_beyond(terms, i, j, output), sizes);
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
