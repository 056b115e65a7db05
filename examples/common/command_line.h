// What the examples share to read their flags, which they define with Abseil's `ABSL_FLAG`.
#pragma once

#include <twingrad/twingrad.h>

#include <functional>
#include <string>

#include "absl/flags/flag.h"

namespace twingrad {

/// These let a flag be a `Backward`.
bool AbslParseFlag(absl::string_view text, Backward* path, std::string* error);
inline std::string AbslUnparseFlag(Backward path) { return to_string(path); }

}  // namespace twingrad

namespace examples {

/// The type of a flag that is a whole number, 0 or more.
struct Count {
  constexpr Count(int number = 0) : value(number) {}
  constexpr operator int() const { return value; }

  int value;
};

bool AbslParseFlag(absl::string_view text, Count* count, std::string* error);
inline std::string AbslUnparseFlag(Count count) { return std::to_string(count.value); }

/// The whole of an example's `main`: reads the flags, answers `--help`, and runs `body` on
/// `--device`. Returns the exit status, which is 2 after an exception. If `positional` is given,
/// one argument without a name sets that flag.
int run_example(int argc, char** argv, const char* summary, const std::function<void()>& body,
                absl::Flag<std::string>* positional = nullptr);

}  // namespace examples
