#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "core/error.h"
#include "text/chat/lexer.h"
#include "text/chat/syntax.h"

namespace bolide::jinja {
namespace {

constexpr std::size_t kMaxSourceBytes = 1 << 20;
constexpr int kMaxNesting = 100;

struct Spelling {
  std::string_view text;
  Operator operation;
  int level;  // Higher binds tighter. Comparisons are 0.
};

constexpr int kUnaryLevel = 5;
constexpr Spelling kSpellings[] = {
    {"==", Operator::equal, 0},      {"!=", Operator::not_equal, 0},    {"<", Operator::less, 0},
    {"<=", Operator::less_equal, 0}, {">", Operator::greater, 0},       {">=", Operator::greater_equal, 0},
    {"in", Operator::in, 0},         {"not", Operator::not_in, 0},      {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},    {"~", Operator::concatenate, 2},   {"*", Operator::multiply, 3},
    {"/", Operator::divide, 3},      {"//", Operator::floor_divide, 3}, {"%", Operator::modulo, 3},
    {"**", Operator::power, 4},
};

using Words = std::initializer_list<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : lexemes_(tokenize(source)) {}

  // Stops at the keyword of a tag in `ends`, or with no `ends` at the end of the template.
  Node block(Words ends) {
    const Descent descent(*this);
    Node result = node(Syntax::block);
    while (next().type != Lexeme::Type::end) {
      if (next().type == Lexeme::Type::text) {
        add(result, constant(Value::string(take().text)));
      } else if (accept("{{")) {
        add(result, tuple(&Parser::expression));
        expect("}}");
      } else {
        expect("{%");
        if (at_any(ends)) return result;
        add(result, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) reject(fmt::format("'{}'", *std::rbegin(ends)));
    return result;
  }

 private:
  class Descent {
   public:
    explicit Descent(Parser& parser) : parser_(parser) { parser.check_nesting(++parser.depth_); }
    ~Descent() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  const Lexeme& next() const { return lexemes_[at_]; }
  const Lexeme& take() { return lexemes_[at_++]; }

  bool at(std::string_view text, std::size_t ahead = 0) const {
    const Lexeme& lexeme = lexemes_[at_ + ahead];
    return (lexeme.type == Lexeme::Type::symbol || lexeme.type == Lexeme::Type::name) && lexeme.text == text;
  }

  bool at_any(Words words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
  }

  bool accept(std::string_view text) { return at(text) && ++at_; }

  void expect(std::string_view text) {
    if (!accept(text)) reject(fmt::format("'{}'", text));
  }

  [[noreturn]] void reject(std::string_view expected) const {
    const std::string found = next().type == Lexeme::Type::end      ? "the end of the template"
                              : next().type == Lexeme::Type::string ? "a string"
                                                                    : fmt::format("'{}'", next().text);
    fail_at(next().line, ErrorCode::corrupt, fmt::format("expected {}, found {}", expected, found));
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail_at(next().line, ErrorCode::unsupported, fmt::format("{} '{}' is not supported", what, next().text));
  }

  void check_nesting(int depth) const {
    if (depth <= kMaxNesting) return;
    fail_at(next().line, ErrorCode::unsupported, fmt::format("nesting exceeds the limit of {} levels", kMaxNesting));
  }

  Node node(Syntax type, Value value = {}) const {
    return {.type = type, .line = next().line, .value = std::move(value)};
  }
  Node constant(Value value) const { return node(Syntax::constant, std::move(value)); }

  [[gnu::noinline]] void add(Node& parent, Node child) const {
    parent.height = std::max(parent.height, child.height + 1);
    check_nesting(parent.height);
    parent.children.push_back(std::move(child));
  }

  Node wrap(Syntax type, Node child, Value value = {}) const {
    Node result{.type = type, .line = child.line, .value = std::move(value)};
    add(result, std::move(child));
    return result;
  }

  Value name() {
    if (next().type != Lexeme::Type::name) reject("a name");
    return Value::string(take().text);
  }

  // Whether a list that ends with `closing`, perhaps after a comma, has another member.
  bool continues(std::string_view closing, bool first) {
    if (!first && !at(closing)) expect(",");
    return !accept(closing);
  }

  // The rest of a tag, and what follows it up to the keyword of one of `ends`.
  Node body(Words ends) {
    accept(":");
    expect("%}");
    return block(ends);
  }

  // A body whose output is gathered, which `break` and `continue` cannot leave.
  Node closed_body(std::string_view end) {
    const bool in_loop = std::exchange(in_loop_, false);
    Node result = body({end});
    in_loop_ = in_loop;
    take();
    return result;
  }

  Node statement() {
    if (accept("if")) return branch();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("with")) return with();
    if (accept("call")) return call_block();
    if (accept("filter")) return filtered_body("endfilter", true);
    if (accept("generation")) return wrap(Syntax::capture, closed_body("endgeneration"));
    if (in_loop_ && accept("break")) return node(Syntax::loop_break);
    if (in_loop_ && accept("continue")) return node(Syntax::loop_continue);
    if (accept("macro")) {
      const Value called = name();
      Node result = wrap(Syntax::assignment, node(Syntax::variable, called));
      Node definition = parameters(called);
      define(definition, "endmacro");
      add(result, std::move(definition));
      return result;
    }
    if (at_any({"include", "import", "from", "extends", "block", "autoescape", "print", "do"})) refuse("the tag");
    reject("a statement");
  }

  Node branch() {
    Node result = node(Syntax::branch);
    do {
      add(result, tuple(&Parser::disjunction));
      add(result, body({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) add(result, body({"endif"}));
    take();
    return result;
  }

  Node loop() {
    Node result = wrap(Syntax::loop, tuple(&Parser::target));
    expect("in");
    add(result, tuple(&Parser::disjunction));
    add(result, accept("if") ? expression() : Node{});
    if (at("recursive")) refuse("the loop modifier");
    const bool in_loop = std::exchange(in_loop_, true);
    add(result, body({"else", "endfor"}));
    in_loop_ = in_loop;
    add(result, accept("else") ? body({"endfor"}) : node(Syntax::block));
    take();
    return result;
  }

  Node target() {
    const Descent descent(*this);
    if (accept("(")) {
      Node result = tuple(&Parser::target);
      expect(")");
      return result;
    }
    Node result = node(Syntax::variable, name());
    if (!accept(".")) return result;
    return wrap(Syntax::attribute, std::move(result), name());
  }

  Node assignment() {
    Node result = wrap(Syntax::assignment, tuple(&Parser::target));
    add(result, accept("=") ? tuple(&Parser::expression) : filtered_body("endset", false));
    return result;
  }

  Node filtered_body(std::string_view end, bool starts_with_filter) {
    Node result = node(Syntax::capture);
    if (starts_with_filter) result = filter(std::move(result));
    while (accept("|")) result = filter(std::move(result));
    Node* capture = &result;
    while (capture->type == Syntax::filter) capture = &capture->children[0];
    add(*capture, closed_body(end));
    result.height += capture == &result ? 0 : capture->height;
    return result;
  }

  Node with() {
    Node result = wrap(Syntax::with, {});
    for (bool first = true; !at("%}"); first = false) {
      if (!first) expect(",");
      add(result, target());
      expect("=");
      add(result, expression());
    }
    fill_first(result, body({"endwith"}));
    take();
    return result;
  }

  // Supplies the first child of a node, which comes last in the source.
  void fill_first(Node& parent, Node child) const {
    add(parent, std::move(child));
    parent.children.front() = std::move(parent.children.back());
    parent.children.pop_back();
  }

  Node parameters(const Value& called) {
    Node result = wrap(Syntax::macro, {}, called);
    if (!accept("(")) return result;
    for (bool first = true; continues(")", first); first = false) {
      const Value parameter = name();
      add(result, wrap(Syntax::named, accept("=") ? expression() : Node{}, parameter));
    }
    return result;
  }

  // As in Jinja, a macro takes extra arguments only if its body mentions the names that receive them.
  void define(Node& macro, std::string_view end) {
    const auto first = lexemes_.begin() + at_;
    fill_first(macro, closed_body(end));
    const auto receive = [&](std::string_view special, Syntax type) {
      const auto mentions = [&](const Lexeme& word) { return word.type == Lexeme::Type::name && word.text == special; };
      const auto declares = [&](const Node& other) { return other.value.is_string() && other.value.view() == special; };
      if (std::any_of(first, lexemes_.begin() + at_, mentions) && std::ranges::none_of(macro.children, declares)) {
        add(macro, wrap(type, {}, Value::string(special)));
      }
    };
    receive("varargs", Syntax::spread);
    receive("caller", Syntax::named);
    receive("kwargs", Syntax::spread_named);
  }

  Node call_block() {
    const Value called = Value::string("caller");
    Node caller = parameters(called);
    Node result = expression();
    if (result.type != Syntax::call) reject("a call");
    define(caller, "endcall");
    add(result, wrap(Syntax::named, std::move(caller), called));
    return result;
  }

  // One member, or several with commas and no brackets.
  Node tuple(Node (Parser::*member)()) {
    Node first = (this->*member)();
    if (!at(",")) return first;
    Node result = wrap(Syntax::tuple, std::move(first));
    while (accept(",") && !at_any({"}}", "%}", ")", "in", "="})) add(result, (this->*member)());
    return result;
  }

  Node expression() {
    const Descent descent(*this);
    Node result = disjunction();
    while (accept("if")) {
      result = wrap(Syntax::conditional, std::move(result));
      add(result, disjunction());
      add(result, accept("else") ? expression() : Node{});
    }
    return result;
  }

  Node connect(std::string_view word, Syntax type, Node (Parser::*operand)()) {
    Node first = (this->*operand)();
    if (!at(word)) return first;
    Node result = wrap(type, std::move(first));
    while (accept(word)) add(result, (this->*operand)());
    return result;
  }

  Node disjunction() { return connect("or", Syntax::any, &Parser::conjunction); }
  Node conjunction() { return connect("and", Syntax::all, &Parser::negation); }

  Node negation() {
    if (!accept("not")) return binary(0);
    const Descent descent(*this);
    return wrap(Syntax::negation, negation());
  }

  std::optional<Operator> accept_operator(int level) {
    for (const Spelling& spelling : kSpellings) {
      if (spelling.level != level || !accept(spelling.text)) continue;
      if (spelling.operation == Operator::not_in) expect("in");
      return spelling.operation;
    }
    return std::nullopt;
  }

  Node binary(int level) {
    if (level == kUnaryLevel) return filters(unary());
    Node first = binary(level + 1);
    std::optional<Operator> operation = accept_operator(level);
    if (!operation) return first;
    Node result = wrap(level == 0 ? Syntax::comparison : Syntax::arithmetic, std::move(first));
    for (; operation; operation = accept_operator(level)) {
      result.operators.push_back(*operation);
      add(result, binary(level + 1));
    }
    return result;
  }

  Node unary() {
    if (!at("-") && !at("+")) return postfix(primary());
    const Descent descent(*this);
    const Syntax type = take().text == "-" ? Syntax::negative : Syntax::positive;
    return wrap(type, unary());
  }

  template <class Number>
  Number number() {
    Number value{};
    const std::string& digits = next().text;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc{}) refuse("the number");
    take();
    return value;
  }

  Node primary() {
    if (accept("true") || accept("True")) return constant(Value::boolean(true));
    if (accept("false") || accept("False")) return constant(Value::boolean(false));
    if (accept("none") || accept("None")) return constant(Value::none());
    if (next().type == Lexeme::Type::name) return node(Syntax::variable, name());
    if (next().type == Lexeme::Type::integer) return constant(Value::integer(number<std::uint64_t>()));
    if (next().type == Lexeme::Type::real) return constant(Value::real(number<double>()));
    if (next().type == Lexeme::Type::string) {
      Node result = constant(Value::string(""));
      while (next().type == Lexeme::Type::string) result.value.append(Text(take().text), Kind::string);
      return result;
    }
    if (accept("(")) {
      Node result = at(")") ? node(Syntax::tuple) : tuple(&Parser::expression);
      expect(")");
      return result;
    }
    if (!at("[") && !at("{")) reject("an expression");
    const bool dict = take().text == "{";
    Node result = node(dict ? Syntax::dict : Syntax::list);
    for (bool first = true; continues(dict ? "}" : "]", first); first = false) {
      add(result, expression());
      if (!dict) continue;
      expect(":");
      add(result, expression());
    }
    return result;
  }

  Node postfix(Node subject) {
    while (true) {
      if (at("(")) {
        subject = arguments(wrap(Syntax::call, std::move(subject)));
      } else if (accept("[")) {
        subject = subscript(std::move(subject));
      } else if (!accept(".")) {
        return subject;
      } else if (next().type == Lexeme::Type::integer) {
        subject = wrap(Syntax::item, std::move(subject));
        add(subject, primary());
      } else {
        subject = wrap(Syntax::attribute, std::move(subject), name());
      }
    }
  }

  Node subscript(Node subject) {
    const auto bound = [&] { return at(":") || at("]") ? constant(Value::none()) : expression(); };
    Node result = wrap(Syntax::item, std::move(subject));
    add(result, bound());
    if (accept(":")) {
      result.type = Syntax::slice;
      add(result, bound());
      accept(":");
      add(result, bound());
    }
    expect("]");
    return result;
  }

  Node arguments(Node call) {
    if (!accept("(")) return call;
    for (bool first = true; continues(")", first); first = false) {
      if (at("*") || at("**")) {
        const Syntax type = take().text == "*" ? Syntax::spread : Syntax::spread_named;
        add(call, wrap(type, expression()));
      } else if (next().type == Lexeme::Type::name && at("=", 1)) {
        const Value keyword = name();
        take();
        add(call, wrap(Syntax::named, expression(), keyword));
      } else {
        add(call, expression());
      }
    }
    return call;
  }

  Node filter(Node subject) { return arguments(wrap(Syntax::filter, std::move(subject), name())); }

  Node test(Node subject) {
    const bool negated = accept("not");
    Node result = wrap(Syntax::test, std::move(subject), name());
    if (at("(")) {
      result = arguments(std::move(result));
    } else if (next().type == Lexeme::Type::symbol ? at_any({"[", "{"}) : !at_any({"else", "or", "and"})) {
      add(result, postfix(primary()));
    }
    return negated ? wrap(Syntax::negation, std::move(result)) : std::move(result);
  }

  Node filters(Node subject) {
    while (at_any({"|", "is"})) subject = take().text == "|" ? filter(std::move(subject)) : test(std::move(subject));
    return subject;
  }

  std::vector<Lexeme> lexemes_;
  std::size_t at_ = 0;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    fail_at(1, ErrorCode::unsupported,
            fmt::format("the template has {} bytes, and the limit is {}", source.size(), kMaxSourceBytes));
  }
  return Parser(source).block({});
}

}  // namespace bolide::jinja
