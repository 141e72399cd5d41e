bolide_module(runtime SOURCES adapter_feed.cpp profile.cpp runner.cpp step_plan.cpp USES bolide_ops)
