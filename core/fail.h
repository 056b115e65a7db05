// How the library raises an `Error`. Each public function opens a `CallScope`, and `fail` puts the
// outermost scope's name before its message, so an error deep in a composite names the user's call.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "twingrad/core/error.h"

namespace twingrad::detail {

inline constinit thread_local const char* current_call = nullptr;

class CallScope {
 public:
  explicit CallScope(const char* name) : outer_(current_call) {
    if (outer_ == nullptr) current_call = name;
  }
  ~CallScope() { current_call = outer_; }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;

 private:
  const char* outer_;
};

/// Surrounds a call back into user code, whose errors should name the user's own calls.
class CallbackScope {
 public:
  CallbackScope() : outer_(current_call) { current_call = nullptr; }
  ~CallbackScope() { current_call = outer_; }
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;

 private:
  const char* outer_;
};

/// The shortest text that reads back as `value`, in any locale.
std::string number_text(double value);
/// `value` rounded to `digits` significant digits, in any locale.
std::string number_text(double value, int digits);

/// Joins strings, numbers and anything with a `to_string`.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined]<class Part>(const Part& part) {
    if constexpr (std::convertible_to<Part, std::string_view>) {
      joined += part;
    } else if constexpr (std::integral<Part>) {
      joined += std::to_string(part);
    } else if constexpr (std::floating_point<Part>) {
      joined += number_text(part);
    } else {
      joined += to_string(part);
    }
  };
  (append(parts), ...);
  return joined;
}

/// `message` behind the name of the current call.
std::string attributed(const std::string& message);

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, attributed(text(parts...)));
}

}  // namespace twingrad::detail
