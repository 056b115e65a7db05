#pragma once

#include <string>

#include "twingrad/program/refusal.h"

namespace twingrad::detail::language {

inline constexpr std::size_t kLongestProgram = 1 << 20;

/// A program's text, which can point at a place in itself.
class Source {
 public:
  /// `name` stands before positions in errors. The content goes through `plain_text`.
  Source(std::string name, std::string_view content);

  const std::string& content() const { return content_; }

  /// Throws "NAME, line L, column C: cause", followed by the line and a caret.
  [[noreturn]] void fail_at(std::size_t offset, const std::string& cause,
                            ErrorCode code = ErrorCode::kInvalidArgument) const;

 private:
  std::string name_;
  std::string content_;
};

}  // namespace twingrad::detail::language
