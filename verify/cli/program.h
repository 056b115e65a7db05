// A program is a small subset of Python. It is parsed into instructions for a stack, so that
// running even a very long expression needs no recursion.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "twingrad/verify/cli/lexer.h"

namespace twingrad::cli {

inline constexpr int kDeepestNesting = 200;

struct Instruction {
  enum Kind {
    kPush,      ///< `constant`.
    kLoad,      ///< The variable `names[0]`.
    kList,      ///< Of the top `count` values.
    kSlice,     ///< Of the top three.
    kIndex,     ///< The second value at the subscripts on top. A list takes one integer.
    kCall,      ///< `op` on the top `count` values, of which the last have the keywords `names`.
    kOperator,  ///< The same without keywords; on numbers alone, it gives a number.
    kFinish,    ///< Ends a statement, and assigns its value to `names`, unpacking if `count` is 1.
  };

  Kind kind = kPush;
  std::size_t offset = 0;
  Argument constant{};
  const detail::Op* op = nullptr;
  std::size_t count = 0;
  std::vector<std::string> names{};
};

/// Defined in parser.cc. Refuses bad syntax and unknown functions.
std::vector<Instruction> parse(const Source& source);

using Variables = std::map<std::string, Argument>;

class Program {
 public:
  explicit Program(Source source) : source_(std::move(source)), code_(parse(source_)) {}

  /// Adds the assigned variables, and returns the value of the last statement.
  Argument run(Variables& variables) const;
  /// Every name that some statement assigns.
  std::vector<std::string> assigned_names() const;

 private:
  Source source_;
  std::vector<Instruction> code_;
};

}  // namespace twingrad::cli
