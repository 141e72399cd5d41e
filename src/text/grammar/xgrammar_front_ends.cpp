// XGrammar's compiler names all of its front ends, but every format reaches it as EBNF. These take the place of the
// others, which would double the time that it takes to build.
#include <json_schema_converter.h>
#include <lark_converter.h>
#include <regex_converter.h>
#include <structural_tag.h>

namespace xgrammar {
namespace {

[[noreturn]] void left_out() { LogFatalImpl(__FILE__, __LINE__, "only the EBNF front end is built"); }

}  // namespace

Grammar JSONSchemaToGrammar(const std::string&, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool, std::optional<int>, bool,
                            JSONFormat, std::vector<std::string>) {
  left_out();
}

Grammar LarkToGrammar(const std::string&, const std::optional<TokenizerInfo>&, const std::vector<NamedGrammar>&) {
  left_out();
}

std::string RegexToEBNF(const std::string&, bool) { left_out(); }

Result<Grammar, StructuralTagError> StructuralTagToGrammar(const std::string&, const std::optional<TokenizerInfo>&) {
  left_out();
}

}  // namespace xgrammar
