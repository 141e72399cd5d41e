// How each family of models writes its reasoning and its tool calls. Parsers and grammars both follow these tables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/reply/pattern.h"

namespace bolide::reply {

// The name of the tool that a template is asked to call, to learn its format.
inline constexpr std::string_view kProbeTool = "zq_probe";

struct ReasoningSyntax {
  std::string open;
  std::string close;
};

struct CallShape {
  Pattern head;  // Up to the arguments.
  Pattern tail;  // It holds the name if the head does not. Otherwise any piece of it may be missing.
  bool has_arguments = true;
  bool is_unmarked = false;  // Ordinary text could look like this, so the name must be that of an offered tool.
};

// Arguments that are written as one pair of tags for each.
struct ParameterSyntax {
  Pattern open;  // Its `*`, if any, is "true" for a string.
  Spellings close;
  Spellings end;           // What follows the last parameter.
  Spellings sure_end;      // The same, or so much more that no value is likely to hold it.
  std::string after;       // What the template writes after each.
  bool is_padded = false;  // A line break on each side of a value is markup.
  bool close_may_be_missing = false;
};

enum class IdShape { any, nine_alphanumerics, name_and_number };

// Calls are written as: open, call, (between, call)..., close.
struct CallSyntax {
  std::string_view name;
  std::string_view signature;  // Part of the template's call of kProbeTool, without white space.
  Spellings open = {""};
  std::vector<CallShape> shapes;  // The template's own first.
  Spellings between = {""};
  Spellings close = {""};
  Spellings halt;  // After a call, the model waits for the results.

  ParameterSyntax parameters;  // If the arguments are not one object.
  std::string quote;           // Encloses strings that have no escapes. Keys are then bare.

  IdShape ids = IdShape::any;
  bool leads = false;      // A call cannot follow content.
  bool is_single = false;  // The template takes one call a turn.
  bool wants_null_content = false;

  bool has_parameters() const { return !parameters.open.empty(); }
  bool has_channels() const { return name == "harmony"; }
  bool is_fallback() const { return signature.empty(); }
};

std::vector<ReasoningSyntax> reasoning_syntaxes();
// The last is the fallback, for templates that write calls in none of the other ways.
std::vector<CallSyntax> call_syntaxes();

// Every string of markup.
std::vector<std::string*> markup_of(CallSyntax& syntax);

}  // namespace bolide::reply
