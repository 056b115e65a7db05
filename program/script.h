// A `Script` is a program of the language, which is a small subset of Python. It is parsed into
// instructions for a stack, so that running even a very long expression needs no recursion.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "twingrad/program/declaration.h"
#include "twingrad/program/lexer.h"

namespace twingrad::detail::language {

inline constexpr int kDeepestNesting = 200;

struct Instruction {
  enum Kind {
    kPush,      ///< `constant`.
    kLoad,      ///< The variable `names[0]`.
    kList,      ///< Of the top `count` values.
    kSlice,     ///< Of the top three.
    kIndex,     ///< The second value at the subscripts on top. A list takes one integer.
    kCall,      ///< `function` on the top `count` values; the last have the keywords `names`.
    kOperator,  ///< The same without keywords; on numbers alone, it gives a number.
    kFinish,    ///< Ends a statement, and assigns its value to `names`, unpacking if `count` is 1.
  };

  Kind kind = kPush;
  std::size_t offset = 0;
  Argument constant{};
  const Signature* function = nullptr;
  std::size_t count = 0;
  std::vector<std::string> names{};
  /// Those of `names` whose values no later instruction reads.
  std::vector<std::string> finished{};
};

/// Defined in parser.cc. Refuses bad syntax and unknown functions.
std::vector<Instruction> parse(const Source& source);

class Script {
 public:
  explicit Script(Source source, std::vector<Declaration> inputs = {});

  /// Checks the declared inputs, adds the assigned variables, and returns the value of the last
  /// statement.
  Argument run(Variables& variables) const { return execute(variables, false); }
  /// The same, but each value is freed after its last use, so that `compile` need not store it.
  Argument run(Variables&& variables) const { return execute(variables, true); }

  /// Refuses a script that a file must not hold: one that calls a function which is not public, or
  /// reads a name that is neither declared, assigned nor among `tensors`.
  void require_complete(std::vector<std::string> tensors) const;
  /// Every name that some statement assigns.
  std::vector<std::string> assigned_names() const;
  const std::vector<Declaration>& inputs() const { return inputs_; }
  const std::string& code() const { return source_.content(); }

 private:
  Argument execute(Variables& variables, bool frees) const;

  Source source_;
  std::vector<Declaration> inputs_;
  std::vector<Instruction> code_;
};

}  // namespace twingrad::detail::language
