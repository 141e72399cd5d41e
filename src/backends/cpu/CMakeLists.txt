bolide_module(cpu SOURCES cpu_backend.cpp cpu_device.cpp step_tactics.cpp reference/reference.cpp USES bolide_runtime)
