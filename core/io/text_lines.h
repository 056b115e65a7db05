#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "twingrad/core/containers/small_vector.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail {

/// A text file, which may be gzipped, as lines of words. See `plain_text` for what it accepts.
/// Numbers read the same in every locale.
class TextLines {
 public:
  using Words = SmallVector<std::string_view, 6>;

  explicit TextLines(const InputFile& file);

  /// Moves to the next line that has a word, and tells whether there is one. A word that starts
  /// with `comment` ends its line.
  bool next(std::string_view comment = "");
  const Words& words() const { return words_; }
  std::int64_t line_number() const { return line_number_; }

  /// `what` names the word in an error.
  std::int64_t integer(std::size_t word, const char* what) const;
  /// Also with Fortran's exponents: 1D-3, and 0.1-100.
  double real(std::size_t word, const char* what) const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail_in(file_.path(), "line ", line_number_, ": ", parts...);
  }

 private:
  const InputFile& file_;
  std::string content_;
  std::string_view rest_;
  Words words_;
  std::int64_t line_number_ = 0;
};

}  // namespace twingrad::detail
