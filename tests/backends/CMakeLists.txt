bolide_test(backends
  SOURCES against_reference_test.cpp attention_cases.cpp cpu_device_test.cpp devices.cpp divergence_test.cpp
          invariance_test.cpp long_context_test.cpp quantized_cases.cpp row_cases.cpp sample_controls_test.cpp
          sample_test.cpp sampling.cpp shared_prefixes_test.cpp twelve_bits_test.cpp
  USES bolide_test_support bolide_cpu bolide_models)
if(BOLIDE_CUDA)
  target_link_libraries(backends_test PRIVATE bolide_cuda)
endif()
