bolide_test_tool(describe_model SOURCES describe_model.cpp USES bolide_models)
if(TARGET bolide_engine)
  bolide_test_tool(write_logits SOURCES write_logits.cpp USES bolide_engine bolide_weights)
endif()
