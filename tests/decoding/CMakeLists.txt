bolide_test(decoding SOURCES noise_test.cpp USES bolide_core)
