bolide_module(grammar
  SOURCES automaton.cpp ebnf.cpp expression.cpp format_cache.cpp json_rules.cpp matcher.cpp numbers.cpp regex.cpp
          rules.cpp schema.cpp schema_document.cpp schema_scalars.cpp string_formats.cpp
  USES bolide_tokenizer)
target_link_libraries(bolide_grammar PRIVATE xgrammar)
