// Hands the cases of mutants.h to benchmarks/peers/torch_checks.py, one setting at a time. Arrays
// cross as float64, which holds every value of the other dtypes.
#include <algorithm>

#include "tests/mutation/mutants.h"
#include "twingrad/twingrad.h"

namespace {

using namespace twingrad;
using namespace twingrad::mutation;

std::vector<Setting> settings;
std::optional<Subject> subject;

// In float64, or in the dtype of `like`.
Tensor read(const double* numbers, const Tensor& like, bool is_wide) {
  return tensor(std::vector(numbers, numbers + like.numel()), like.shape(),
                {.dtype = is_wide ? kFloat64 : like.dtype()});
}

void write(const Tensor& x, double* numbers) {
  const std::vector<double> values = x.to_vector<double>();
  std::copy(values.begin(), values.end(), numbers);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

std::size_t mutants_choose(double small, double medium, double large, std::uint64_t seed) {
  settings = choose_settings({small, medium, large}, seed);
  return settings.size();
}

// Returns the dtype, the sizes of the input and the result, and the spoilers, as words; or nothing.
const char* mutants_open(std::size_t k, std::uint64_t seed) {
  static std::string words;
  subject = Subject::of(settings[k], seed);
  if (!subject) return "";
  words =
      detail::text(settings[k].dtype, " ", subject->input.numel(), " ", subject->cotangent.numel());
  for (const Spoiler spoiler : settings[k].spoilers) {
    if (spoiler == Spoiler::kNone || subject->is_changed_by(spoiler))
      words += detail::text(" ", static_cast<int>(spoiler));
  }
  return words.c_str();
}

void mutants_point(double* x, double* g) {
  write(subject->input, x);
  write(subject->cotangent, g);
}

void mutants_value(const double* x, double* y) {
  write(subject->value(read(x, subject->input, false)), y);
}

void mutants_gradient(const double* x, const double* g, double* dx, int spoiler, bool is_wide) {
  write(subject->gradient(read(x, subject->input, is_wide), read(g, subject->cotangent, is_wide),
                          static_cast<Spoiler>(spoiler)),
        dx);
}
}
#pragma GCC visibility pop
