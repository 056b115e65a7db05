// statement  = [targets "=" | name subscripts "="] sequence
// sequence   = comparison {"," comparison} [","]
// comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
// sum        = product {("+" | "-") product}
// product    = signed {("*" | "/" | "//" | "%" | "@") signed}
// signed     = ("+" | "-") signed | atom {subscripts} ["**" signed]
// subscripts = "[" subscript {"," subscript} [","] "]"
// subscript  = "..." | comparison | [comparison] ":" [comparison] [":" [comparison]]
// atom       = constant | name | name "(" arguments ")" | "(" [sequence] ")" | "[" [sequence] "]"
#include <algorithm>

#include "twingrad/core/io/file.h"
#include "twingrad/program/functions.h"
#include "twingrad/program/script.h"

namespace twingrad::detail::language {
namespace {

struct Operator {
  std::string_view symbol;
  const char* op;
};

constexpr Operator kComparisons[] = {{"<", "lt"},  {"<=", "le"}, {">", "gt"},
                                     {">=", "ge"}, {"==", "eq"}, {"!=", "ne"}};
constexpr Operator kSums[] = {{"+", "add"}, {"-", "sub"}};
constexpr Operator kProducts[] = {
    {"*", "mul"}, {"/", "div"}, {"//", "div_floor"}, {"%", "remainder"}, {"@", "matmul"}};

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source), tokens_(tokenize(source)) {}

  std::vector<Instruction> run() {
    while (peek().kind != Token::kEndOfProgram) {
      if (peek().kind == Token::kEndOfStatement) {
        ++at_;
      } else {
        statement();
      }
    }
    if (code_.empty()) source_.fail_at(0, "there is no statement");
    return std::move(code_);
  }

 private:
  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  bool is(std::string_view symbol, std::size_t ahead = 0) const {
    return peek(ahead).kind == Token::kSymbol && peek(ahead).spelling == symbol;
  }
  bool accept(std::string_view symbol) { return is(symbol) && ++at_ > 0; }
  bool at_statement_end() const { return peek().kind >= Token::kEndOfStatement; }

  [[noreturn]] void expected(const std::string& what) const {
    const std::string found =
        at_statement_end() ? "the end of the statement" : excerpt(peek().spelling);
    source_.fail_at(peek().offset, text("expected ", what, ", got ", found));
  }

  void close(std::string_view bracket, const Token& opening) {
    if (accept(bracket)) return;
    if (at_statement_end())
      source_.fail_at(opening.offset, text("this ", opening.spelling, " is never closed"));
    expected(text("a comma or ", bracket));
  }

  void statement() {
    Instruction finish = targets();
    const bool writes_part = finish.names.empty() && is_write_to_part();
    if (writes_part) {
      finish.names.emplace_back(peek().spelling);
      atom();
      subscripts();
      ++at_;
    }
    sequence();
    if (writes_part)
      code_.push_back({.kind = Instruction::kCall,
                       .offset = finish.offset,
                       .function = find_function("index_put"),
                       .count = 3});
    if (is("="))
      source_.fail_at(peek().offset,
                      "only names and their parts can be assigned to, once in a statement");
    if (!at_statement_end()) expected("an operator or the end of the statement");
    code_.push_back(std::move(finish));
  }

  // Consumes "a =", "a, b =" or "(a, b) =", if the statement starts so.
  Instruction targets() {
    Instruction finish{.kind = Instruction::kFinish, .offset = peek().offset};
    const std::size_t start = at_;
    const std::string_view closing = accept("(") ? ")" : accept("[") ? "]" : "";
    bool unpacks = closing == "]";
    while (peek().kind == Token::kName) {
      finish.names.emplace_back(tokens_[at_++].spelling);
      if (!accept(",")) break;
      unpacks = true;
    }
    if (finish.names.empty() || (!closing.empty() && !accept(closing)) || !accept("=")) {
      at_ = start;
      finish.names.clear();
    } else if (unpacks) {
      finish.count = 1;
    }
    return finish;
  }

  // Whether the statement starts with "x[...] =".
  bool is_write_to_part() const {
    if (peek().kind != Token::kName || !is("[", 1)) return false;
    std::size_t ahead = 2;
    for (int open = 1; open > 0 && peek(ahead).kind < Token::kEndOfStatement; ++ahead)
      open += is("[", ahead) ? 1 : is("]", ahead) ? -1 : 0;
    return is("=", ahead);
  }

  // Leaves a list of them.
  void subscripts() {
    const Token& opening = tokens_[at_++];
    std::size_t count = 0;
    do {
      if (count > 0 && is("]")) break;
      subscript();
      ++count;
    } while (accept(","));
    close("]", opening);
    code_.push_back({.kind = Instruction::kList, .offset = opening.offset, .count = count});
  }

  void subscript() {
    const std::size_t offset = peek().offset;
    if (accept("...")) return code_.push_back({.offset = offset, .constant = kEllipsis});
    const auto bound = [&](bool may_be_given) {
      if (may_be_given && !is(":") && !is(",") && !is("]")) return comparison();
      code_.push_back({.offset = offset});
    };
    is(":") ? bound(false) : comparison();
    if (!accept(":")) return;
    bound(true);
    bound(accept(":"));
    code_.push_back({.kind = Instruction::kSlice, .offset = offset});
  }

  // With a comma, or if `always_a_list`, the values become a list.
  void sequence(bool always_a_list = false) {
    const std::size_t offset = peek().offset;
    std::size_t count = 0;
    do {
      if ((count > 0 || always_a_list) && (at_statement_end() || is(")") || is("]"))) break;
      comparison();
      ++count;
      always_a_list = always_a_list || is(",");
    } while (accept(","));
    if (always_a_list)
      code_.push_back({.kind = Instruction::kList, .offset = offset, .count = count});
  }

  const Operator* next_operator(std::span<const Operator> operators) const {
    const auto found = std::find_if(operators.begin(), operators.end(),
                                    [this](const Operator& o) { return is(o.symbol); });
    return found == operators.end() ? nullptr : &*found;
  }

  void emit_operator(const char* op, std::size_t offset, std::size_t operands) {
    code_.push_back({.kind = Instruction::kOperator,
                     .offset = offset,
                     .function = find_function(op),
                     .count = operands});
  }

  void comparison() {
    sum();
    const Operator* const found = next_operator(kComparisons);
    if (found == nullptr) return;
    const std::size_t offset = tokens_[at_++].offset;
    sum();
    emit_operator(found->op, offset, 2);
    if (next_operator(kComparisons) != nullptr) {
      source_.fail_at(peek().offset, "comparisons do not chain; use logical_and");
    }
  }

  void left_to_right(std::span<const Operator> operators, void (Parser::*operand)()) {
    (this->*operand)();
    while (const Operator* const found = next_operator(operators)) {
      const std::size_t offset = tokens_[at_++].offset;
      (this->*operand)();
      emit_operator(found->op, offset, 2);
    }
  }

  void sum() { left_to_right(kSums, &Parser::product); }
  void product() { left_to_right(kProducts, &Parser::signed_power); }

  // Every kind of nesting passes through here.
  void signed_power() {
    const std::size_t offset = peek().offset;
    if (depth_++ > kDeepestNesting) {
      source_.fail_at(offset, text("this is nested deeper than ", kDeepestNesting));
    }
    if (accept("-")) {
      signed_power();
      emit_operator("neg", offset, 1);
    } else if (accept("+")) {
      signed_power();
    } else {
      atom();
      while (is("[")) {
        const std::size_t bracket = peek().offset;
        subscripts();
        code_.push_back({.kind = Instruction::kIndex, .offset = bracket});
      }
      if (const std::size_t power = peek().offset; accept("**")) {
        signed_power();
        emit_operator("pow", power, 2);
      }
    }
    --depth_;
  }

  void atom() {
    const Token& token = peek();
    if (token.kind == Token::kName && is("(", 1)) return call();
    if (accept("(") || accept("[")) {
      sequence(token.spelling == "[" || is(")"));
      return close(token.spelling == "[" ? "]" : ")", token);
    }
    if (token.kind == Token::kConstant) {
      code_.push_back(
          {.kind = Instruction::kPush, .offset = token.offset, .constant = token.value});
    } else if (token.kind == Token::kName) {
      code_.push_back({.kind = Instruction::kLoad,
                       .offset = token.offset,
                       .names = {std::string(token.spelling)}});
    } else {
      expected("a value");
    }
    ++at_;
  }

  void call() {
    const Token& name = tokens_[at_++];
    const Token& opening = tokens_[at_++];
    Instruction call{.kind = Instruction::kCall,
                     .offset = name.offset,
                     .function = find_function(name.spelling)};
    if (call.function == nullptr)
      source_.fail_at(name.offset, unknown_function(std::string(name.spelling)));
    do {
      if (is(")") || at_statement_end()) break;
      if (peek().kind == Token::kName && is("=", 1)) {
        call.names.emplace_back(peek().spelling);
        at_ += 2;
      } else if (!call.names.empty()) {
        source_.fail_at(peek().offset, "a positional argument cannot follow a keyword argument");
      }
      comparison();
      ++call.count;
    } while (accept(","));
    close(")", opening);
    code_.push_back(std::move(call));
  }

  const Source& source_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
  std::vector<Instruction> code_;
};

}  // namespace

std::vector<Instruction> parse(const Source& source) { return Parser(source).run(); }

}  // namespace twingrad::detail::language
