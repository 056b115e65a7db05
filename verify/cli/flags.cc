#include "twingrad/verify/cli/flags.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "twingrad/verify/cli/refusal.h"

namespace twingrad::cli {
namespace {

bool is_flag(const std::string& word) {
  return word.starts_with("--") && absl::ascii_isalpha(word[2]);
}

const Flag& flag_named(const std::string& name, std::span<const Flag> known) {
  std::vector<std::string> names;
  for (const Flag& flag : known) {
    if (flag.name == name) return flag;
    names.push_back(text("--", flag.name));
  }
  const std::string nearest = suggestion(text("--", name), names);
  refuse("unknown flag --", name, nearest.empty() ? "; --help lists the flags" : nearest);
}

}  // namespace

Flags::Flags(std::span<const std::string> words, std::span<const Flag> known) {
  const Flag* continued = nullptr;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      operands_.insert(operands_.end(), word + 1, words.end());
      break;
    }
    if (!is_flag(*word)) {
      (continued != nullptr ? values_[continued->name] : operands_).push_back(*word);
      continue;
    }
    const std::size_t equals = word->find('=');
    const Flag& flag = flag_named(word->substr(0, equals).substr(2), known);
    if (has(flag.name) && !flag.repeats) refuse("--", flag.name, " is given twice");
    std::string& value = values_[flag.name].emplace_back();
    if (equals != std::string::npos) {
      if (flag.value == nullptr) refuse("--", flag.name, " takes no value");
      value = word->substr(equals + 1);
    } else if (flag.value != nullptr) {
      if (++word == words.end() || is_flag(*word)) refuse("--", flag.name, " needs ", flag.value);
      value = *word;
    }
    continued = flag.repeats && !operands_.empty() ? &flag : nullptr;
  }
}

std::vector<std::string> Flags::all(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

std::optional<std::string> Flags::one(const std::string& name) const {
  return has(name) ? std::optional(values_.at(name)[0]) : std::nullopt;
}

std::int64_t Flags::integer(const std::string& name, std::int64_t fallback, std::int64_t least,
                            std::int64_t most) const {
  std::int64_t number = fallback;
  if (has(name) && (!absl::SimpleAtoi(*one(name), &number) || number < least || number > most)) {
    refuse("--", name, " must be a whole number from ", least, " to ", most, ", got ", *one(name));
  }
  return number;
}

double Flags::tolerance(const std::string& name) const {
  double number = 0;
  if (has(name) &&
      (!absl::SimpleAtod(*one(name), &number) || !std::isfinite(number) || number < 0)) {
    refuse("--", name, " must be a number, 0 or more, got ", *one(name));
  }
  return number;
}

Backward Flags::path() const {
  const std::string name = one("backward").value_or("kernel");
  const std::optional<Backward> path = backward_named(name);
  if (!path) refuse("--backward must be kernel, composite or both, got ", name);
  return *path;
}

}  // namespace twingrad::cli
