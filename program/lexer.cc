#include "twingrad/program/lexer.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail::language {
namespace {

// Longer ones first.
constexpr std::string_view kSymbols[] = {
    "...", ":", "**", "//", "%", "<=", ">=", "==", "!=", "+", "-",
    "*",   "/", "@",  "<",  ">", "=",  ",",  "(",  ")",  "[", "]"};

bool starts_name(char c) { return absl::ascii_isalpha(c) || c == '_'; }
bool continues_name(char c) { return starts_name(c) || absl::ascii_isdigit(c) || c == '.'; }

std::optional<Argument> named_constant(std::string_view name) {
  if (name == "True" || name == "False") return Argument(name == "True");
  if (name == "None") return Argument();
  if (name == "inf") return Argument(std::numeric_limits<double>::infinity());
  if (name == "nan") return Argument(std::numeric_limits<double>::quiet_NaN());
  return std::nullopt;
}

// As the keys of a Sequential do: "0.weight". But "1.e5" and "2.j" are numbers.
bool starts_with_position(std::string_view word) {
  const std::size_t dot = word.find_first_not_of("0123456789");
  if (dot == 0 || dot == std::string_view::npos || word[dot] != '.') return false;
  const std::string_view last = word.substr(word.rfind('.') + 1);
  return !last.empty() && starts_name(last[0]) &&
         last.find_first_not_of("0123456789eEjJ_") != std::string_view::npos;
}

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), content_(source.content()) {}

  std::vector<Token> run() {
    while (at_ < content_.size()) {
      const char c = content_[at_];
      if (c == '#') {
        at_ = std::min(content_.find('\n', at_), content_.size());
      } else if (c == ';' || (c == '\n' && open_brackets_ == 0)) {
        emit(Token::kEndOfStatement, 1);
      } else if (absl::ascii_isspace(c) || (c == '\\' && peek(1) == '\n')) {
        at_ += c == '\\' ? 2 : 1;
      } else if (starts_name(c) || starts_with_position(word())) {
        name();
      } else if (absl::ascii_isdigit(c) || (c == '.' && absl::ascii_isdigit(peek(1)))) {
        number();
      } else if (c == '"' || c == '\'') {
        string();
      } else {
        symbol();
      }
    }
    emit(Token::kEndOfProgram, 0);
    return std::move(tokens_);
  }

 private:
  char peek(std::size_t ahead) const {
    return at_ + ahead < content_.size() ? content_[at_ + ahead] : '\0';
  }

  void emit(Token::Kind kind, std::size_t length, Argument value = {}) {
    tokens_.push_back({kind, at_, content_.substr(at_, length), std::move(value)});
    at_ += length;
  }

  std::string_view word() const {
    std::size_t length = 0;
    while (continues_name(peek(length))) ++length;
    return content_.substr(at_, length);
  }

  void name() {
    const std::optional<Argument> constant = named_constant(word());
    emit(constant ? Token::kConstant : Token::kName, word().size(), constant.value_or(Argument()));
  }

  void number() {
    const auto is_exponent_sign = [this](std::size_t i) {
      return (peek(i) == '+' || peek(i) == '-') && absl::ascii_tolower(peek(i - 1)) == 'e';
    };
    std::size_t length = 1;
    while (continues_name(peek(length)) || is_exponent_sign(length)) ++length;
    std::string digits(content_.substr(at_, length));
    std::erase(digits, '_');
    const bool imaginary = absl::ascii_tolower(digits.back()) == 'j';
    if (imaginary) digits.pop_back();
    if (!imaginary && std::all_of(digits.begin(), digits.end(), absl::ascii_isdigit)) {
      std::int64_t whole = 0;
      if (absl::SimpleAtoi(digits, &whole)) return emit(Token::kConstant, length, whole);
      source_.fail_at(at_,
                      "this integer does not fit int64; end it with a point to make it a float");
    }
    double real = 0;
    if (digits.find_first_of("xX") != std::string::npos || !absl::SimpleAtod(digits, &real)) {
      source_.fail_at(at_, text(excerpt(content_.substr(at_, length)), " is not a number"));
    }
    emit(Token::kConstant, length, imaginary ? Argument(std::complex(0.0, real)) : Argument(real));
  }

  void string() {
    const std::size_t end = content_.find_first_of(std::string{content_[at_], '\n', '\\'}, at_ + 1);
    if (end == std::string_view::npos || content_[end] == '\n') {
      source_.fail_at(at_, "this string has no closing quote");
    }
    if (content_[end] == '\\') source_.fail_at(end, "strings have no escapes here");
    emit(Token::kConstant, end + 1 - at_, std::string(content_.substr(at_ + 1, end - at_ - 1)));
  }

  void symbol() {
    for (const std::string_view symbol : kSymbols) {
      if (!content_.substr(at_).starts_with(symbol)) continue;
      if (symbol == "(" || symbol == "[") ++open_brackets_;
      if ((symbol == ")" || symbol == "]") && open_brackets_ > 0) --open_brackets_;
      return emit(Token::kSymbol, symbol.size());
    }
    const char c = content_[at_];
    const char* hint = absl::ascii_isascii(c) ? "" : "; outside comments, a program is plain ASCII";
    if (c == '^') hint = "; a power is **";
    if (c == '.') hint = "; there are no methods, so write sum(x) for x.sum()";
    source_.fail_at(at_, text("unexpected character ", excerpt({&c, 1}), hint));
  }

  const Source& source_;
  std::string_view content_;
  std::size_t at_ = 0;
  int open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(const Source& source) { return Lexer(source).run(); }

bool is_name(std::string_view name) {
  return !name.empty() && (starts_name(name[0]) || starts_with_position(name)) &&
         !named_constant(name) && std::all_of(name.begin(), name.end(), continues_name);
}

}  // namespace twingrad::detail::language
