bolide_module(decoding SOURCES controls.cpp USES bolide_core)
