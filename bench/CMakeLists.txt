if(BOLIDE_CUDA)
  bolide_test_tool(linear_tilings SOURCES linear_tilings.cpp USES bolide_cuda bolide_weights)
endif()
bolide_test_tool(simulate_scheduler SOURCES simulate_scheduler.cpp USES bolide_cli bolide_server bolide_engine)
