bolide_test(compiler
  SOURCES compile_test.cpp quantized_fusion_test.cpp targets_test.cpp
  USES bolide_test_support bolide_cpu bolide_models)
if(BOLIDE_CUDA)
  target_link_libraries(compiler_test PRIVATE bolide_cuda)
endif()
