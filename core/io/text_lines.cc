#include "twingrad/core/io/text_lines.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "twingrad/core/io/compressed.h"
#include "twingrad/core/io/text.h"

namespace twingrad::detail {
namespace {

bool is_space(char c) { return absl::ascii_isspace(c); }

std::string with_c_exponent(std::string_view word) {
  std::string number(word);
  const std::size_t at = number.find_first_of("dD+-", 1);
  if (at == std::string::npos) return number;
  if (absl::ascii_isalpha(number[at])) {
    number[at] = 'e';
  } else if (number.find('.') < at && number.size() - at == 4) {
    number.insert(at, 1, 'e');  // Fortran drops the letter before an exponent of three digits.
  }
  return number;
}

}  // namespace

TextLines::TextLines(const InputFile& file)
    : file_(file), content_(plain_text(file.path(), gunzipped(file))), rest_(content_) {}

bool TextLines::next(std::string_view comment) {
  words_.clear();
  while (words_.empty() && !rest_.empty()) {
    ++line_number_;
    const char* at = rest_.data();
    const char* const end = std::find(at, at + rest_.size(), '\n');
    rest_.remove_prefix(std::min<std::size_t>(end - at + 1, rest_.size()));
    while ((at = std::find_if_not(at, end, is_space)) != end) {
      const std::string_view word(at, std::find_if(at, end, is_space));
      if (!comment.empty() && word.starts_with(comment)) break;
      words_.push_back(word);
      at += word.size();
    }
  }
  return !words_.empty();
}

std::int64_t TextLines::integer(std::size_t word, const char* what) const {
  const std::string_view digits = words_[word];
  std::int64_t value = 0;
  if (absl::SimpleAtoi({digits.data(), digits.size()}, &value)) return value;
  refuse(what, " must be an integer that fits int64, got ", excerpt(digits));
}

double TextLines::real(std::size_t word, const char* what) const {
  const std::string_view digits = words_[word];
  double value = 0;
  if (absl::SimpleAtod({digits.data(), digits.size()}, &value) ||
      absl::SimpleAtod(with_c_exponent(digits), &value)) {
    return value;
  }
  refuse(what, " must be a number, got ", excerpt(digits));
}

}  // namespace twingrad::detail
