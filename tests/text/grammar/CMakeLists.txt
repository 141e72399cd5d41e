bolide_test_tool(match_format SOURCES match_format.cpp USES bolide_grammar)
