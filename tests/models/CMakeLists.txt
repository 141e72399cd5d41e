bolide_test(models SOURCES registry_test.cpp USES bolide_models)
bolide_test_tool(describe_model SOURCES describe_model.cpp USES bolide_models)
