bolide_test_tool(locate_model SOURCES locate_model.cpp USES bolide_hub)
