if(BOLIDE_CUDA)
  bolide_test_tool(linear_tilings SOURCES linear_tilings.cpp USES bolide_cuda bolide_weights)
endif()
