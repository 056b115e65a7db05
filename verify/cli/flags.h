// Only a word that starts with "--" and a letter is a flag, so that a program may start with a
// minus. That, and flags that repeat, are why this is neither getopt nor Abseil's flags.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "twingrad/autograd/modes.h"

namespace twingrad::cli {

struct Flag {
  const char* name;
  /// What its value looks like; null for a switch.
  const char* value;
  const char* help;
  bool repeats = false;
};

class Flags {
 public:
  /// Takes `--name VALUE` and `--name=VALUE`. Once there is an operand, more words that follow the
  /// value of a repeating flag are further values of it.
  Flags(std::span<const std::string> words, std::span<const Flag> known);

  const std::vector<std::string>& operands() const { return operands_; }
  bool has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> all(const std::string& name) const;
  std::optional<std::string> one(const std::string& name) const;

  std::int64_t integer(const std::string& name, std::int64_t fallback, std::int64_t least,
                       std::int64_t most) const;
  /// 0 if it is not given.
  double tolerance(const std::string& name) const;
  Backward path() const;

 private:
  std::vector<std::string> operands_;
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace twingrad::cli
