bolide_module(chat
  SOURCES builtins.cpp chat_template.cpp conversation.cpp filters.cpp interpreter.cpp lexer.cpp loop.cpp methods.cpp
          operators.cpp parser.cpp predicates.cpp printing.cpp text.cpp value.cpp
  USES bolide_core PkgConfig::utf8proc)
# Most of the time to compile a file goes to the headers that they all share.
set_target_properties(bolide_chat PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
