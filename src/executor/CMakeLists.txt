bolide_module(executor SOURCES executor.cpp scheduler.cpp sequence.cpp USES bolide_cache bolide_runtime)
