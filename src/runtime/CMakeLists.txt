bolide_module(runtime
  SOURCES adapter_feed.cpp device.cpp profile.cpp program.cpp record_store.cpp runner.cpp shared_prefixes.cpp
          step_plan.cpp
  USES bolide_ops)
