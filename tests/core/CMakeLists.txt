bolide_test(core
  SOURCES dtype_test.cpp format_test.cpp host_test.cpp json_test.cpp quantized_test.cpp thread_pool_test.cpp weight_test.cpp
  USES bolide_test_support)
