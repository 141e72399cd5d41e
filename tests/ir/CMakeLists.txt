bolide_test(ir SOURCES graph_test.cpp USES bolide_ops)
