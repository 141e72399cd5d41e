bolide_module(runtime SOURCES profile.cpp runner.cpp step_plan.cpp USES bolide_ops)
