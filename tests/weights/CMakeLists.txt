bolide_test(weights
  SOURCES checkpoint_test.cpp config_test.cpp nearest_test.cpp recipes_test.cpp scheme_test.cpp unpacked_test.cpp
  USES bolide_weights)
bolide_test_tool(read_gguf SOURCES gguf/read_gguf.cpp USES bolide_engine)
