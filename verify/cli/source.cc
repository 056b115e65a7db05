#include "twingrad/verify/cli/source.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "twingrad/core/fail.h"
#include "twingrad/core/io/text.h"

namespace twingrad::cli {
namespace {

constexpr std::size_t kLongestProgram = 1 << 20;
constexpr std::size_t kWidestQuote = 200;

// A UTF-8 continuation byte starts no character.
std::size_t characters(std::string_view part) {
  return std::count_if(part.begin(), part.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

Source::Source(std::string name, std::string_view content) : name_(std::move(name)) {
  if (content.size() > kLongestProgram) refuse(name_, " is over the limit of 1 MiB");
  const detail::CallScope scope("reading the program");
  content_ = detail::plain_text(name_, content);
}

// A stream, so that a pipe or /dev/stdin will do.
Source Source::from_argument(const std::string& argument) {
  if (!argument.starts_with('@')) return {"the program", argument};
  const std::string path = argument.substr(1);
  std::ifstream file(path, std::ios::binary);
  std::string content(kLongestProgram + 1, '\0');
  file.read(content.data(), std::ssize(content));
  if (!file.is_open() || file.bad()) {
    refuse(path, ": cannot read it: ", std::generic_category().message(errno));
  }
  content.resize(file.gcount());
  return {path, content};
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

}  // namespace twingrad::cli
