// A JSON Schema as alternatives that hold no logic: references, allOf, anyOf, oneOf and dependencies are multiplied
// out. Each subschema is checked when it is first reached, and a keyword that cannot be enforced is refused by name.
#pragma once

#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "core/json.h"
#include "text/grammar/budget.h"

namespace bolide::grammar {

// Subschemas whose own keywords must all hold. With none, any value will do.
using Term = std::vector<const Json*>;
// One of them must hold.
using Terms = std::vector<Term>;

// Null if the object lacks it.
const Json* keyword(const Json& schema, std::string_view name);

class SchemaDocument {
 public:
  // What would satisfy two branches of a oneOf. Only if nothing can may it be read as an anyOf.
  struct Overlap {
    const Json* owner;
    Terms terms;
  };

  SchemaDocument(std::string_view text, Budget& budget);

  const Json& root() const { return root_; }
  const Terms& terms(const Json& schema) { return terms(schema, 0); }
  Terms both(const Terms& first, const Terms& second);
  // Keeps a subschema that the text does not spell out.
  const Json& invent(Json schema);
  // Grows as subschemas are reached.
  const std::deque<Overlap>& overlaps() const { return overlaps_; }

  [[noreturn]] void fault(ErrorCode code, const Json& schema, std::string_view name, std::string_view reason) const;

 private:
  void index(const Json& value, const Json& resource);
  void check(const Json& schema) const;
  const Json& resolve(const Json& schema, std::string_view reference);
  const Terms& terms(const Json& schema, int depth);
  Terms any_of(const Json& branches, int depth);
  Terms dependency(const std::string& name, const Json& consequence, int depth);
  void note_overlaps(const Json& schema, const Terms& context, const Json& branches);

  Budget& budget_;
  const Json root_;
  std::deque<Json> invented_;
  std::map<std::string, const Json*, std::less<>> identified_;  // By $id, and by "#" and $anchor.
  std::map<const Json*, const Json*> resources_;                // What "#" means in each $ref.
  std::map<const Json*, Terms> terms_;
  std::deque<Overlap> overlaps_;
};

}  // namespace bolide::grammar
