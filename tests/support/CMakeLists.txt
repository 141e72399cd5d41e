bolide_module(test_support SOURCES compare.cpp random_graph.cpp random_weights.cpp scenario.cpp USES bolide_compiler)
target_include_directories(bolide_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
