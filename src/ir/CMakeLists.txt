bolide_module(ir SOURCES graph.cpp type.cpp USES bolide_core)
