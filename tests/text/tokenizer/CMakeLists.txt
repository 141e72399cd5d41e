bolide_test_tool(tokenize_tool SOURCES tokenize_tool.cpp USES bolide_tokenizer)
bolide_test(tokenizer SOURCES stop_strings_test.cpp tokenizer_test.cpp USES bolide_tokenizer rapidcheck)
