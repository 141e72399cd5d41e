bolide_test(quantize SOURCES smoothing_test.cpp USES bolide_cpu bolide_models bolide_quantize)
