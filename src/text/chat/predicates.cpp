// Jinja's tests: what may follow `is`.
#include "core/error.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace bolide::jinja {
namespace {

template <Kind... kinds>
Value kind_test(const Call& call) {
  return Value::boolean((call.subject.is(kinds) || ...));
}

template <Operator operation>
Value comparison_test(const Call& call) {
  call.context.spend_on_bytes(call[0].weight());
  return Value::boolean(compare(operation, call.subject, call[0]));
}

template <Case style, Case opposite>
Value case_test(const Call& call) {
  const Value text = to_string(call.subject);
  return Value::boolean(change_case(text.text(), style).view() == text.view() &&
                        change_case(text.text(), opposite).view() != text.view());
}

Value leaves_remainder(const Value& number, const Value& divisor, int remainder) {
  return Value::boolean(equal(calculate(Operator::modulo, number, divisor), Value::integer(remainder)));
}

Value same_as(const Call& call) {
  if (call.subject.kind() != call[0].kind()) return Value::boolean(false);
  if (call[0].is(Kind::none) || call[0].is(Kind::boolean)) return Value::boolean(equal(call.subject, call[0]));
  fail(ErrorCode::unsupported, "the test 'sameas' is not supported for a {}", call[0].type_name());
}

constexpr Builtin kTests[] = {
    {"defined", "", [](const Call& call) { return Value::boolean(!call.subject.is(Kind::undefined)); }},
    {"undefined", "", kind_test<Kind::undefined>},
    {"none", "", kind_test<Kind::none>},
    {"string", "", kind_test<Kind::string, Kind::markup>},
    {"mapping", "", kind_test<Kind::dict>},
    {"boolean", "", kind_test<Kind::boolean>},
    {"integer", "", kind_test<Kind::integer>},
    {"float", "", kind_test<Kind::real>},
    {"number", "", kind_test<Kind::boolean, Kind::integer, Kind::real>},
    {"escaped", "", kind_test<Kind::markup>},
    {"sequence", "",
     kind_test<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
    {"iterable", "",
     kind_test<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range, Kind::view,
               Kind::generator, Kind::dict>},
    {"callable", "",
     [](const Call& call) {
       const Value& subject = call.subject;
       return Value::boolean(subject.is(Kind::object) ? subject.as_object().callable() : subject.is(Kind::undefined));
     }},
    {"true", "",
     [](const Call& call) { return Value::boolean(call.subject.is(Kind::boolean) && call.subject.truth()); }},
    {"false", "",
     [](const Call& call) { return Value::boolean(call.subject.is(Kind::boolean) && !call.subject.truth()); }},
    {"odd", "", [](const Call& call) { return leaves_remainder(call.subject, Value::integer(2), 1); }},
    {"even", "", [](const Call& call) { return leaves_remainder(call.subject, Value::integer(2), 0); }},
    {"divisibleby", "num", [](const Call& call) { return leaves_remainder(call.subject, call[0], 0); }},
    {"lower", "", case_test<Case::lower, Case::upper>},
    {"upper", "", case_test<Case::upper, Case::lower>},
    {"sameas", "other", same_as},
    {"in", "seq", comparison_test<Operator::in>},
    {"equalto", "other", comparison_test<Operator::equal>},
    {"eq", "other", comparison_test<Operator::equal>},
    {"==", "other", comparison_test<Operator::equal>},
    {"ne", "other", comparison_test<Operator::not_equal>},
    {"!=", "other", comparison_test<Operator::not_equal>},
    {"lessthan", "other", comparison_test<Operator::less>},
    {"lt", "other", comparison_test<Operator::less>},
    {"<", "other", comparison_test<Operator::less>},
    {"le", "other", comparison_test<Operator::less_equal>},
    {"<=", "other", comparison_test<Operator::less_equal>},
    {"greaterthan", "other", comparison_test<Operator::greater>},
    {"gt", "other", comparison_test<Operator::greater>},
    {">", "other", comparison_test<Operator::greater>},
    {"ge", "other", comparison_test<Operator::greater_equal>},
    {">=", "other", comparison_test<Operator::greater_equal>},
};

}  // namespace

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments, Context& context) {
  const Builtin* test = find_builtin(kTests, name);
  if (!test) fail(ErrorCode::unsupported, "the test '{}' is not supported", name);
  return test->run(Call(*test, subject, arguments, context)).truth();
}

}  // namespace bolide::jinja
