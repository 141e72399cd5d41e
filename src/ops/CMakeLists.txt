bolide_module(ops SOURCES attention.cpp linear.cpp norm.cpp rotary.cpp rows.cpp USES bolide_decoding bolide_ir)
