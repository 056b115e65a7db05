#pragma once

#include <string>

#include "twingrad/verify/cli/refusal.h"

namespace twingrad::cli {

/// A program's text, which can point at a place in itself.
class Source {
 public:
  /// `name` stands before positions in errors. The content goes through `plain_text`.
  Source(std::string name, std::string_view content);
  /// The text itself, or "@FILE".
  static Source from_argument(const std::string& argument);

  const std::string& content() const { return content_; }

  /// Throws "NAME, line L, column C: cause", followed by the line and a caret.
  [[noreturn]] void fail_at(std::size_t offset, const std::string& cause,
                            ErrorCode code = ErrorCode::kInvalidArgument) const;

 private:
  std::string name_;
  std::string content_;
};

}  // namespace twingrad::cli
