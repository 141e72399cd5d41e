# XGrammar's parser of EBNF, compiler and matcher, from the source package that requirements-build.txt names.
file(STRINGS ${PROJECT_SOURCE_DIR}/requirements-build.txt xgrammar_pin REGEX "^xgrammar==")
string(REGEX REPLACE "==([^ ]+).*" "-\\1" xgrammar_folder "${xgrammar_pin}")
set(user_cache "$ENV{XDG_CACHE_HOME}")
if(NOT user_cache)
  set(user_cache "$ENV{HOME}/.cache")
endif()
set(xgrammar ${user_cache}/bolide/sources/${xgrammar_folder})
if(NOT EXISTS ${xgrammar}/include/xgrammar/xgrammar.h)
  message(FATAL_ERROR "XGrammar's source is missing. Download it with: ${PROJECT_SOURCE_DIR}/tools/fetch_sources.sh")
endif()

# Each group is compiled as one file, since much of the time goes to headers.
set(xgrammar_matcher compiled_grammar earley_parser grammar_compiler grammar_matcher)
set(xgrammar_automata fsm fsm_builder suffix_automata support/recursion_guard tokenizer_info)
set(xgrammar_rules grammar grammar_builder grammar_functor grammar_parser)
set(xgrammar_printers grammar_printer testing)
add_library(xgrammar STATIC $<TARGET_OBJECTS:xgrammar_front_ends>)
foreach(group matcher automata rules printers)
  list(TRANSFORM xgrammar_${group} REPLACE ".+" "${xgrammar}/cpp/\\0.cc")
  target_sources(xgrammar PRIVATE ${xgrammar_${group}})
  set_source_files_properties(${xgrammar_${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF
                                          UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_options(xgrammar PRIVATE -w -O1 -ffunction-sections -fdata-sections)
target_include_directories(xgrammar SYSTEM PUBLIC ${xgrammar}/include ${xgrammar}/3rdparty/picojson
                                                  ${xgrammar}/3rdparty/dlpack/include)
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1)

# Ours, and so a target that is linted.
add_library(xgrammar_front_ends OBJECT ${PROJECT_SOURCE_DIR}/src/text/grammar/xgrammar_front_ends.cpp)
set_target_properties(xgrammar_front_ends PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
target_include_directories(xgrammar_front_ends SYSTEM PRIVATE ${xgrammar}/cpp
                           $<TARGET_PROPERTY:xgrammar,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(xgrammar_front_ends PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1)
