#include "twingrad/program/source.h"

#include <algorithm>

#include "twingrad/core/fail.h"
#include "twingrad/core/io/text.h"

namespace twingrad::detail::language {
namespace {

constexpr std::size_t kWidestQuote = 200;

// A UTF-8 continuation byte starts no character.
std::size_t characters(std::string_view part) {
  return std::count_if(part.begin(), part.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

Source::Source(std::string name, std::string_view content) : name_(std::move(name)) {
  if (content.size() > kLongestProgram) refuse(name_, " is over the limit of 1 MiB");
  const CallScope scope("reading the program");
  content_ = plain_text(name_, content);
}

void Source::fail_at(std::size_t offset, const std::string& cause, ErrorCode code) const {
  const std::string_view before = std::string_view(content_).substr(0, offset);
  const std::size_t start = before.rfind('\n') + 1;  // 0 on the first line.
  const std::size_t column = characters(before.substr(start));
  std::string message = text(name_, ", line ", std::count(before.begin(), before.end(), '\n') + 1,
                             ", column ", column + 1, ": ", cause);
  std::string line = content_.substr(start, content_.find('\n', start) - start);
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
  if (!line.empty() && line.size() <= kWidestQuote) {
    message += text("\n  ", line, "\n  ", std::string(column, ' '), "^");
  }
  throw Error(code, message);
}

}  // namespace twingrad::detail::language
